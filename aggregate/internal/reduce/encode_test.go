package reduce

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"strobe/metric"
)

func TestAThousandWholePiecesTakeTwoKilobytes(t *testing.T) {
	p := tenSecondPlan(t, "min max mean")
	merged := p.NewPartial()
	for i, node := range numbered("n%04d", 1000) {
		merged.Merge(foldWindow(p.NewNodeReducer(node), wideTable(), uint64(i)))
	}
	size := len(merged.Append(nil))
	t.Logf("%d bytes, bounded by %d", size, merged.Size())
	if size > 2200 || merged.Size() > 2*size {
		t.Error("too large")
	}
	resultsOf(t, p, merged).check(rowKey{end: second(10)}, values{"nodes_seen": 1000.0, "samples": 10_000.0})
}

// Relays and roots of different versions must agree on these bytes.
func TestEncodingIsStable(t *testing.T) {
	p := compile(t, ruleOf(metric.ByCluster, "sum last p50"))
	table := tableAt(gauges("x"), 0, 2)
	table.Time = 3e6
	const want = "\x01\x00\x01x" + // columns
		"\x01\x01\x00" + // layouts
		"\x01\x01\x00\x00\x00\x01\x00" + // an accumulator up to its stats
		"\x01\x00\x01\x01\x40\x01\x40\x00\x01\x40\xc0\x84\x3d" + // min, max, means, last and its age
		"\x01\xa3\x80\x0c\x01" + // bins
		"\x01\x01a\x01\x00\x01\x01\x40" // named nodes
	if got := string(fold(p, "a", table).Append(nil)); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestMetricNamesAreSentOnce(t *testing.T) {
	p := compile(t, ruleOf(metric.ByNode, "min"))
	merged := fold(p, "a", tableAt(gauges("shared", "own"), 1, 1, 2))
	merged.Merge(fold(p, "b", tableAt(gauges("shared"), 1, 1)))
	if n := strings.Count(string(merged.Append(nil)), "shared"); n != 1 {
		t.Errorf("the name is there %d times", n)
	}
}

func TestParsePartialRefuses(t *testing.T) {
	for want, spoil := range map[string]func(id *rowKey, c *accumulator){
		"ends too late":      func(id *rowKey, _ *accumulator) { id.end = metric.MaxTime + 1 },
		"unknown group":      func(id *rowKey, _ *accumulator) { id.key = "other" },
		"not UTF-8":          func(id *rowKey, _ *accumulator) { id.instance = "\xff" },
		"out of range":       func(_ *rowKey, c *accumulator) { c.samples = 0 },
		"more nodes":         func(_ *rowKey, c *accumulator) { c.anonymous = 2 },
		"no node":            func(_ *rowKey, c *accumulator) { c.named = nil },
		"node name":          func(_ *rowKey, c *accumulator) { c.setShares("a b", nil) },
		"outside its window": func(_ *rowKey, c *accumulator) { c.stats[0].LastAge = 4e6 },
		"lacks samples":      func(_ *rowKey, c *accumulator) { c.stats[0].Sketch = nil },
		"unit is too long":   func(_ *rowKey, c *accumulator) { c.layout.columns[0].unit = strings.Repeat("u", 129) },
		"reserved":           func(_ *rowKey, c *accumulator) { c.layout.columns[0].name, c.stats[0].name = "time", "time" },
		"out of order": func(_ *rowKey, c *accumulator) {
			c.layout = newLayout([]*column{{name: "x"}, {name: "x", rate: true}})
		},
	} {
		rule := ruleOf(metric.ByGroup, "last p50")
		rule.Groups = map[string]string{"rack": "*"}
		p := compile(t, rule)
		id, spoilt := firstWindow("rack"), p.NewPartial()
		c := fold(p, "a", series(1)...).accumulators[id]
		spoil(&id, c)
		spoilt.adopt(id, c)
		if _, err := p.ParsePartial(spoilt.Append(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestParsePartialNeedsExactlyItsBytes(t *testing.T) {
	p := compile(t, ruleOf(metric.ByCluster, "mean p50 outliers"))
	data := fold(p, "a", series(1, 2, 3, 4, 5)...).Append(nil)
	for n := range len(data) + 2 {
		if _, err := p.ParsePartial(append(data, 0)[:n]); (err == nil) != (n == len(data)) {
			t.Errorf("%d of %d bytes: error %v", n, len(data), err)
		}
	}
}

func TestParsingTakesMemoryInProportion(t *testing.T) {
	p := compile(t, ruleOf(metric.ByCluster, "min"))
	zeros := &metric.Table{Schema: gauges(numbered("m%d", 500)...), Time: second(1)}
	nulls := &metric.Table{Schema: zeros.Schema, Time: second(1), Interval: time.Second}
	for _, instance := range numbered("%d", 200) {
		addRow(zeros, instance, "", make([]float64, 500)...)
		addRow(nulls, instance, "")
	}
	for name, data := range map[string][]byte{
		"the shortest stats":       fold(p, "a", zeros).Append(nil),
		"wide, empty accumulators": fold(p, "a", nulls).Append(nil),
		"a false count":            append([]byte("\x00\x00\xff\xff\xff\x7f"), make([]byte, 1000)...),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = p.ParsePartial(data)
		runtime.ReadMemStats(&after)
		if ratio := (after.TotalAlloc - before.TotalAlloc) / uint64(len(data)); ratio > 48 {
			t.Errorf("%s: %d times the data", name, ratio)
		}
	}
}

func FuzzParsePartial(f *testing.F) {
	grouped := ruleOf(metric.ByGroup, "sum outliers")
	grouped.Groups = map[string]string{"rack": "*"}
	var plans []*Plan
	random := rand.New(rand.NewPCG(1, 2))
	for i, rule := range []Rule{ruleOf(metric.ByNode, "min sum last"), ruleOf(metric.ByJob, "mean stddev"), ruleOf(metric.ByCluster, "sum p50"), grouped} {
		p := compile(f, rule)
		a := p.NewPartial()
		for n := range 4 {
			tables := randomTables(random)
			a.Merge(fold(p, fmt.Sprint("n", n), tables[:min(2, len(tables))]...))
		}
		plans = append(plans, p)
		f.Add(uint8(i), a.Append(nil))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		p := plans[int(which)%len(plans)]
		_ = p.NewWindows().Restore(data) // must not panic
		a, err := p.ParsePartial(data)
		if err != nil {
			return
		}
		got := newResults(t, p)
		mergeState := got.add(p.NewWindows(), overTheWire(t, a), 1)
		got.add(restored(t, p, mergeState), a, 1)
	})
}

// Relays and roots of different versions exchange partials, and stores keep them.
func TestEncodingIsThatOfFormat1(t *testing.T) {
	for ops, want := range map[string]string{
		"min max mean sum last stddev p50": "010001780101000181e9c9d601000000060101000602c01004412e848004412e848d04410e847f04412e8480044104585e08426840cd0fc17bff0006baff0301c5800401ffff03012d013301d6040101016201000202401c",
		"sum outliers":                     "010001780101000181e9c9d601000000060001000602016101000404412e847f016201000202401c",
	} {
		p := compile(t, ruleOf(metric.ByCluster, ops))
		a := fold(p, "a", series(1, 2.5, -4, 1e6)...)
		a.Merge(fold(p, "b", series(7, 0)...))
		if got := hex.EncodeToString(a.Append(nil)); got != want {
			t.Errorf("%s: got %s, want %s", ops, got, want)
		}
	}
}
