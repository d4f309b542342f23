package source

import (
	"strconv"
	"strings"
	"testing"

	"strobe/metric"
)

func TestColumnsGiveEachKeyItsOwn(t *testing.T) {
	c := NewColumns("set", Counter("a_b", "events", ""))
	first := c.Schema()
	for i, step := range [][2]string{
		{"A b", "a_b_2_events"}, {"a,b", "a_b_3_events"},
		{"Pio Reserved 30", "pio_reserved_30_events"}, {"CceMiscInt,32", "cce_misc_int_32_events"},
	} {
		m := Counter(metric.Identifier(step[0]), "events", "")
		column := c.Add(step[0], m)
		schema := c.Schema()
		if column != i+1 || schema.Metrics[column].Name != step[1] {
			t.Fatalf("%q has column %d of %v", step[0], column, schema.Metrics)
		}
		if found, ok := c.Lookup([]byte(step[0])); !ok || found != column || c.Add(step[0], m) != column || c.Schema() != schema {
			t.Errorf("%q was not remembered", step[0])
		}
	}
	if len(first.Metrics) != 1 {
		t.Errorf("a schema in use changed to %v", first.Metrics)
	}
}

func TestColumnsRefuseWhatNoStoreTakes(t *testing.T) {
	c := NewColumns("set")
	for _, name := range []string{"", "time", "Upper", strings.Repeat("x", 200)} {
		if column := c.Add(name, Text(name, "")); column != -1 {
			t.Errorf("%q has column %d", name, column)
		}
	}
	for i := range metric.MaxMetrics + 1 {
		name := "m" + strconv.Itoa(i)
		if column := c.Add(name, Gauge(name, "bytes", "")); (column < 0) != (i == metric.MaxMetrics) {
			t.Fatalf("%s has column %d", name, column)
		}
	}
	if err := c.Schema().Validate(); err != nil {
		t.Error(err)
	}
}
