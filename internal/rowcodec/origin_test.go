package rowcodec

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"strobe/metric"
)

// A hop passes on the bytes that it got while it leaves no table out, and what
// arrives is right however tables are left out or lose their origin.
func TestTablesPassThroughAHop(t *testing.T) {
	schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "a", Kind: metric.Gauge}, {Name: "b", Kind: metric.Gauge}}}
	node, hopIn := NewEncoder(schema, time.Second), NewDecoder(schema, time.Second)
	hopOut, root := NewEncoder(schema, time.Second), NewDecoder(schema, time.Second)
	random, followed, passed := rand.New(rand.NewPCG(1, 2)), false, 0
	var slim SlimEncoder
	for tick := range 5000 {
		sent := metric.Table{Schema: schema, Interval: time.Second, Time: metric.Time(tick) * 1e6}
		for _, instance := range random.Perm(3)[:random.IntN(4)] {
			row := sent.Add(fmt.Sprint(instance))
			for column := range random.IntN(3) {
				row.SetUint(column, random.Uint64()>>random.IntN(65))
			}
		}
		first, err := node.Append(nil, &sent)
		if err != nil {
			t.Fatal(err)
		}
		r := NewReader(first)
		decoded, origin, err := hopIn.DecodeWithOrigin(&r)
		if err != nil {
			t.Fatal(err)
		}
		var held metric.Table
		held.CopyFrom(decoded)
		fate := random.IntN(10)
		if fate == 0 {
			followed = false
			continue
		} else if fate > 1 {
			held.Origin = origin
		}
		second, err := hopOut.Append(nil, &held)
		if err != nil {
			t.Fatal(err)
		}
		if same, err := slim.Append(nil, &held); err != nil || !bytes.Equal(same, second) {
			t.Fatalf("table %d: a SlimEncoder gave %x, %v; want %x", tick, same, err, second)
		}
		if followed && fate > 1 {
			passed++
			if !bytes.Equal(first, second) {
				t.Fatalf("table %d was encoded again", tick)
			}
		}
		followed, r = fate > 1, NewReader(second)
		got, err := root.Decode(&r)
		if err != nil || spell(got) != spell(&sent) {
			t.Fatalf("table %d: got %v, %v; want %v", tick, got, err, sent)
		}
	}
	if passed < 1000 {
		t.Errorf("only %d tables were passed on", passed)
	}
}

func spell(t *metric.Table) string {
	text := fmt.Sprint(t.Time)
	for _, row := range t.Rows {
		text += fmt.Sprint(";", row.Instance, row.Get(0, metric.Uint), row.Get(1, metric.Uint))
	}
	return text
}
