package metric

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestCounterTracker(t *testing.T) {
	const none = -1
	null := Value{}
	for name, c := range map[string]struct {
		slack    uint64
		readings []Value
		rates    []float64
	}{
		"steady":                       {0, []Value{UintValue(5), UintValue(15), UintValue(15)}, []float64{none, 10, 0}},
		"across a null, by true time":  {0, []Value{UintValue(0), null, UintValue(20)}, []float64{none, none, 10}},
		"reset":                        {0, []Value{UintValue(100), UintValue(3), UintValue(10)}, []float64{none, none, 7}},
		"iowait steps back":            {10, []Value{UintValue(548282), UintValue(548281), UintValue(548282), UintValue(548283)}, []float64{none, 0, 0, 1}},
		"a fall beyond the slack":      {10, []Value{UintValue(100), UintValue(89), UintValue(90)}, []float64{none, none, 1}},
		"small steps of a large count": {0, []Value{UintValue(math.MaxUint64 - 1), UintValue(math.MaxUint64)}, []float64{none, 1}},
		"signed":                       {0, []Value{IntValue(-2), IntValue(3), IntValue(-1)}, []float64{none, 5, none}},
		"a column that was widened":    {0, []Value{UintValue(1), FloatValue(2.5)}, []float64{none, 1.5}},
	} {
		tracker := CounterTracker{Slack: c.slack}
		for i, reading := range c.readings {
			got := float64(none)
			if increase, ok := tracker.Observe(Time(i)*1e6, reading); ok {
				got = increase.Rate()
			}
			if got != c.rates[i] {
				t.Errorf("%s: rate %d is %v, want %v", name, i, got, c.rates[i])
			}
		}
	}
}

func TestNoRateOverNoTime(t *testing.T) {
	var tracker CounterTracker
	tracker.Observe(5, UintValue(1))
	if increase, ok := tracker.Observe(5, UintValue(2)); ok {
		t.Errorf("got %+v", increase)
	}
}

func TestWrapDelta(t *testing.T) {
	if delta, ok := WrapDelta(262143000000, 500000, 262143328850); !ok || delta != 828850 {
		t.Errorf("a wrap gave %d, %v", delta, ok)
	}
	if delta, ok := WrapDelta(10, 5, 0); ok {
		t.Errorf("a decrease with no limit gave %d", delta)
	}
}

func TestNames(t *testing.T) {
	for name, c := range map[string]struct {
		check     func(string) error
		good, bad []string
	}{
		"node":   {CheckNodeName, []string{"n001", "0a", "Rack-1.n_2"}, []string{"", "../../etc", ".", "-n", "a b", "a/b", "é", strings.Repeat("n", 129)}},
		"set":    {CheckSetName, []string{"cpu", "lustre_client2"}, []string{"", "CPU", "2x", "a.b", "../a", "_a"}},
		"metric": {CheckMetricName, []string{"rx_bytes"}, []string{"time", "job_id", "date", "a,b"}},
		"job":    {CheckJobID, []string{"4211_7", "123[4].server", "ƒ2b", "12+1"}, []string{"", "7@x", "a b", "a\x1b", "\xff"}},
	} {
		for _, good := range c.good {
			if err := c.check(good); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, bad := range c.bad {
			if c.check(bad) == nil {
				t.Errorf("%s %q was accepted", name, bad)
			}
		}
	}
}

func TestIdentifier(t *testing.T) {
	for name, want := range map[string]string{
		"Active(anon)": "active_anon", "HugePages_Total": "huge_pages_total", "NFS_Unstable": "nfs_unstable",
		"Pio Reserved 30": "pio_reserved_30", "CceMiscInt,32": "cce_misc_int_32", "TCPLoss": "tcp_loss", "4k": "x4k", "é": "x",
	} {
		if got := Identifier(name); got != want {
			t.Errorf("Identifier(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestCleanText(t *testing.T) {
	if got := CleanText("é\xffz"); got != `é\xffz` {
		t.Errorf("got %q", got)
	}
	if got := CleanText("a" + strings.Repeat("é", MaxTextBytes)); got != "a"+strings.Repeat("é", MaxTextBytes/2-1) {
		t.Errorf("a long text was cut to %d bytes, or within a character", len(got))
	}
}

func TestValuesPrintExactly(t *testing.T) {
	for want, value := range map[string]Value{
		"18446744073709551615": UintValue(math.MaxUint64), "-3": IntValue(-3), "0.1": FloatValue(0.1),
		"25273532416": FloatValue(25273532416), "1e+300": FloatValue(1e300), "x": TextValue("x"), "": FloatValue(math.NaN()),
	} {
		if got := value.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnionWidensAndKeepsOrder(t *testing.T) {
	a := &Schema{Set: "s", Metrics: []Metric{{Name: "x"}, {Name: "y"}}}
	union := a.Union(&Schema{Set: "s", Metrics: []Metric{{Name: "z"}, {Name: "y", Type: Int}}})
	if len(union.Metrics) != 3 || union.Index("z") != 2 || union.Metrics[1].Type != Float || a.Metrics[1].Type != Uint {
		t.Errorf("got %+v from %+v", union, a)
	}
	if a.Union(&Schema{Set: "s", Metrics: a.Metrics[1:]}) != a {
		t.Error("a subset made a new schema")
	}
}

func TestReusedTableForgetsItsValues(t *testing.T) {
	schema := &Schema{Set: "s", Metrics: []Metric{{Name: "x"}, {Name: "y", Type: Text}}}
	var table Table
	table.Reset(schema)
	row := table.Add("a")
	row.Job = "7"
	row.SetUint(0, 1)
	row.Set(1, TextValue("old"))
	table.Reset(schema)
	row = table.AddBytes([]byte("b\xff"))
	if row.Instance != `b\xff` || row.Job != "" || !row.Get(0, Uint).IsNull() || !row.Get(1, Text).IsNull() {
		t.Errorf("got %+v", row)
	}
}

func TestTimeText(t *testing.T) {
	for _, text := range []string{"2026-01-31T14:05:00.000Z", "2026-01-31T14:05:00.010Z", "2026-01-31T14:05:00.000001Z", "9999-12-31T23:59:59.999999Z"} {
		var at Time
		if err := at.UnmarshalText([]byte(text)); err != nil || at.String() != text {
			t.Errorf("%s came back as %s, %v", text, at, err)
		}
	}
	if MaxTime.Sub(0) < 200*365*24*time.Hour {
		t.Error("a long difference overflowed")
	}
}
