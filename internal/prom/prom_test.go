package prom

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"strobe/metric"
)

func text(t *testing.T, l *Latest, withJobs bool) string {
	var out strings.Builder
	if err := l.Write(&out, withJobs); err != nil {
		t.Fatal(err)
	}
	series, _, _ := strings.Cut(out.String(), "# HELP strobe_metrics_left_out")
	return series
}

func table(schema *metric.Schema, seconds int, instance string, values ...metric.Value) *metric.Table {
	t := &metric.Table{Schema: schema, Time: metric.Time(seconds * 1e6), Offset: 2000, Interval: time.Second}
	row := t.Add(instance)
	row.Job = "7"
	for i, value := range values {
		row.Set(i, value)
	}
	return t
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		m       metric.Metric
		reduced bool
		name    string
		scale   Scale
	}{
		{metric.Metric{Name: "user_ms", Unit: "ms", Kind: metric.Counter}, false, "strobe_s_user_seconds_total", 1e3},
		{metric.Metric{Name: "energy_uj", Unit: "uj", Kind: metric.Counter}, false, "strobe_s_energy_joules_total", 1e6},
		{metric.Metric{Name: "busy_pct", Unit: "pct"}, false, "strobe_s_busy_ratio", 100},
		{metric.Metric{Name: "mem_total_bytes", Unit: "bytes"}, false, "strobe_s_mem_total_bytes", 1},
		{metric.Metric{Name: "count", Unit: "count", Kind: metric.Counter}, false, "strobe_s_total", 1},
		{metric.Metric{Name: "Queue_Count"}, false, "strobe_s_queue_count_value", 1},
		{metric.Metric{Name: "user_ms_max", Unit: "ms/s"}, true, "strobe_s_user_max_seconds_per_second", 1e3},
		{metric.Metric{Name: "free_bytes_p99_9", Unit: "bytes"}, true, "strobe_s_free_p99_9_bytes", 1},
	} {
		schema := &metric.Schema{Set: "s", Metrics: []metric.Metric{c.m}}
		if c.reduced {
			schema.Reduces = metric.Reduction{Set: "cpu", By: "cluster"}
			schema.DecodeOps()
		}
		if got := Families(schema)[0]; got != (Family{c.name, c.scale}) {
			t.Errorf("%s is %v, want %s and %g", c.m.Name, got, c.name, c.scale)
		}
	}
	twins := Families(&metric.Schema{Set: "s", Metrics: []metric.Metric{{Name: "a_ms", Unit: "ms"}, {Name: "a_us", Unit: "us"}}})
	if twins[0].Name == twins[1].Name {
		t.Errorf("two columns are both %s", twins[0].Name)
	}
}

func TestTextNullsJobsAndStaleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &metric.Schema{Set: "disk", Metrics: []metric.Metric{
			{Name: "busy_ms", Unit: "ms", Kind: metric.Counter, Help: "Busy"}, {Name: "null", Kind: metric.Gauge}, {Name: "node", Kind: metric.Gauge, Type: metric.Text},
		}}
		job := &metric.Schema{Set: "job", Metrics: []metric.Metric{{Name: "n", Kind: metric.Gauge}}}
		l := NewLatest(DefaultConfig())
		l.Observe("n1", table(disk, 10, "a\"\n\\", metric.UintValue(3), metric.Value{}, metric.TextValue("x")))
		l.Observe("n1", table(disk, 9, "replayed", metric.UintValue(1)))
		soon := table(disk, 10, "too soon", metric.UintValue(4))
		soon.Time += 999_000
		l.Observe("n1", soon)
		l.Observe("n1", table(job, 10, "7", metric.UintValue(5)))

		const nodes = `# HELP strobe_disk_busy_seconds_total Busy
# TYPE strobe_disk_busy_seconds_total counter
strobe_disk_busy_seconds_total{node="n1",name="a\"\n\\"} 0.003 10002
# HELP strobe_disk_info The set's columns of text
# TYPE strobe_disk_info gauge
strobe_disk_info{node="n1",name="a\"\n\\",text_node="x"} 1
`
		if got := text(t, l, false); got != nodes {
			t.Errorf("got\n%swant\n%s", got, nodes)
		}
		if got := text(t, l, true); !strings.HasSuffix(got, `strobe_job_n{node="n1",name="7",job_id="7"} 5`+"\n") {
			t.Errorf("with jobs:\n%s", got)
		}
		time.Sleep(16 * time.Second)
		if text(t, l, true) != "" || l.values != 0 {
			t.Errorf("a silent node still has %d values", l.values)
		}
	})
}

func TestLimitIsKeptAndReported(t *testing.T) {
	schema := &metric.Schema{Set: "a", Metrics: []metric.Metric{{Name: "n", Kind: metric.Gauge}}}
	l := NewLatest(Config{MaxValues: 2})
	for _, node := range []string{"n1", "n2", "n3"} {
		l.Observe(node, table(schema, 1, "", metric.UintValue(1)))
	}
	var out strings.Builder
	if err := l.Write(&out, false); err != nil || strings.Count(out.String(), "strobe_a_n{") != 2 || !strings.HasSuffix(out.String(), "readings_total 1\n") {
		t.Errorf("%v:\n%s", err, &out)
	}
}

func TestInventoryLastsWhileAnySetComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := []metric.Metric{{Name: "n", Kind: metric.Gauge}}
		l := NewLatest(Config{Sets: []string{"host"}, MaxValues: 10})
		l.Observe("n1", table(&metric.Schema{Set: "host", Metrics: metrics}, 0, "", metric.UintValue(2)))
		for second := range 60 {
			time.Sleep(time.Second)
			l.Observe("n1", table(&metric.Schema{Set: "other", Metrics: metrics}, second, "", metric.UintValue(1)))
		}
		if got := text(t, l, false); !strings.HasSuffix(got, "gauge\n"+`strobe_host_n{node="n1"} 2`+"\n") || l.values != 1 {
			t.Errorf("%d values:\n%s", l.values, got)
		}
	})
}
