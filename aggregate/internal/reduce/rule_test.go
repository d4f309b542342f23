package reduce

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/expr-lang/expr"

	expression "strobe/aggregate/internal/formula"
	"strobe/internal/tomlconf"
	"strobe/metric"
)

func TestRuleFromTOML(t *testing.T) {
	const text = `[[reduce]]
name = "racks"
set = "meminfo"
window = "1m"
by = "group"
ops = ["outliers", "p99.90", "min", "p5", "min"]
metrics = ["mem_*", "cached_bytes"]
outlier_sigma = 3
forward_raw = false
groups = { rack2 = "n[33-64]", rack1 = "n[01-32]" }
[reduce.derived]
used = "mem_total_bytes - mem_free_bytes"
`
	var config struct {
		Reduce []Rule `toml:"reduce"`
	}
	if err := tomlconf.Parse("a.toml", []byte(text), &config); err != nil {
		t.Fatal(err)
	}
	p := compile(t, config.Reduce[0])
	if p.Name != "racks" || p.Set != "meminfo" || p.Window != time.Minute || p.By != metric.ByGroup || p.ForwardsRaw {
		t.Errorf("plan = %s", p.Definition())
	}
	if !p.InGroup("n01", "rack1") || p.InGroup("n01", "rack2") || p.InGroup("n01", "rack3") {
		t.Error("n01 should be in rack1 alone")
	}
	const want = `{"name":"racks","set":"meminfo","window":60000000000,"by":"group","ops":["min","p5","p99.9","outliers"],` +
		`"metrics":["cached_bytes","mem_*"],"groups":{"rack1":"n[01-32]","rack2":"n[33-64]"},"derived":{"used":"mem_total_bytes - mem_free_bytes"}}`
	if got := string(p.Definition()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if !compile(t, ruleOf(metric.ByNode, "min")).ForwardsRaw {
		t.Error("raw rows are not forwarded by default")
	}

	err := tomlconf.Parse("a.toml", []byte(strings.Replace(text, "- mem_free_bytes", "-", 1)), &config)
	if err == nil || !strings.HasPrefix(err.Error(), "a.toml:12: ") {
		t.Errorf("error %v, want one for line 12", err)
	}
}

func TestValidate(t *testing.T) {
	grouped := func(name, list string) func(*Rule) {
		return func(r *Rule) { r.By, r.Groups = metric.ByGroup, map[string]string{name: list} }
	}
	for want, spoil := range map[string]func(*Rule){
		"name: set name":         func(r *Rule) { r.Name = "Big" },
		"name: must differ":      func(r *Rule) { r.Name = r.Set },
		"set: set name":          func(r *Rule) { r.Set = "" },
		"window: is needed":      func(r *Rule) { r.Window = 0 },
		"not 1.5s":               func(r *Rule) { r.Window = 1500 * time.Millisecond },
		"not 1h0m1s":             func(r *Rule) { r.Window = time.Hour + time.Second },
		"by: must be":            func(r *Rule) { r.By = "rack" },
		"ops: needs":             func(r *Rule) { r.Ops = nil },
		"ops: outliers compares": func(r *Rule) { r.By, r.Ops = metric.ByNode, []string{"outliers"} },
		"outlier_sigma: must be": func(r *Rule) { r.OutlierSigma = new(0.0) },
		"outlier_sigma: has no":  func(r *Rule) { r.OutlierSigma = new(2.0) },
		"metrics: metric name":   func(r *Rule) { r.Metrics = []string{"MemFree"} },
		"metrics: no room":       func(r *Rule) { r.Metrics = []string{strings.Repeat("x", 125)} },
		"exclude: \"[\" is not":  func(r *Rule) { r.Exclude = []string{"["} },
		"instances: may have":    func(r *Rule) { r.Instances = numbered("%d", maxPatterns+1) },
		"groups: has no effect":  func(r *Rule) { r.Groups = map[string]string{"a": "b"} },
		"needs 1 to 4096 groups": func(r *Rule) { r.By = metric.ByGroup },
		"groups: a group's name": grouped("rack 1", "n1"),
		"groups.rack: host list": grouped("rack", "n[2-1]"),
		"the rule takes":         grouped("rack", strings.Repeat("node,", 60_000)+"n"),
		"derived: metric name":   func(r *Rule) { r.Derived = map[string]string{"time": "1"} },
		"derived.b: a is":        func(r *Rule) { r.Derived = map[string]string{"a": "1", "b": "a"} },
	} {
		r := ruleOf(metric.ByCluster, "min")
		spoil(&r)
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
	for _, op := range strings.Fields("avg MIN p 50 p0 p100 p-1 p+5 p1e1 pNaN p0x1p2 p99.9999 p1.2.3 p99_9") {
		if ruleOf(metric.ByCluster, op).Validate() == nil {
			t.Errorf("accepted the op %s", op)
		}
	}
}

func TestExpressionsMeanWhatTheyDoInExpr(t *testing.T) {
	for _, source := range []string{
		"a + b * 2 - 1_000", "-a / +b", "(a - b) ** 2 + 2 ^ b", "1e3 * 7 / 2", "7 % 4 + a",
		"abs(a - b) + ceil(a) + floor(b) + round(a)", "min(a, b, 3) - max(a, b)", "a | abs()",
		"a > b ? 1 : a == b ? 2 : 3", "a >= b && a != 4 ? a : b", "a <= b or not (b < 0) ? a : b",
		"!(a < b) || a > 3 and b > 3 ? 1 : 0", "0 < a < 3 ? 1 : 0", "if a < b { a } else { b }",
	} {
		d, err := expression.ParseNumber(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		for _, env := range []map[string]float64{{"a": 2.5, "b": 4}, {"a": 4, "b": 4}, {"a": 4, "b": -1.5}, {"a": -1.2, "b": -7}} {
			want, err := expr.Eval("float("+source+")", env)
			var inputs []float64
			for _, name := range d.Inputs {
				inputs = append(inputs, env[name])
			}
			if got := d.Evaluate(inputs); err != nil || got != want {
				t.Errorf("%s with %v = %v, want %v (%v)", source, env, got, want, err)
			}
		}
	}
}

func TestExpressionsThatAreRefused(t *testing.T) {
	doubling := "a"
	for range 40 {
		doubling = "(0 < " + doubling + " < 2 ? 1 : 0)"
	}
	for _, source := range []string{
		"", "a +", "now()", "sum(1..1000000)", "reduce([1, 2], #acc + #)", "a > b", "a ? 1 : 2", `"text"`, "nil", "true",
		"a.b", "a[0]", "$env", "MemFree", "let x = 1; x", "a ?? 0", "abs(a, b)", "max(a)", "unknown(a)", "a; b",
		doubling, strings.Repeat("a+", 600) + "a",
	} {
		if _, err := expression.ParseNumber(source); err == nil || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.40s: error %v", source, err)
		}
	}
}

func TestDerivedIsNullIfAnInputIsOrIfItIsNotFinite(t *testing.T) {
	rule := ruleOf(metric.ByNode, "max")
	rule.Derived = map[string]string{"unused": "a > 0 ? a : missing", "infinite": "a / zero", "undefined": "zero / zero", "fine": "a"}
	p := compile(t, rule)
	got := resultsOf(t, p, fold(p, "n", tableAt(gauges("a", "zero", "missing"), 1, 3, 0, math.NaN())))
	got.check(firstWindow("n"), values{"unused_max": nil, "infinite_max": nil, "undefined_max": nil, "fine_max": 3.0})
}

func TestParseDefinitionRefuses(t *testing.T) {
	good := string(compile(t, ruleOf(metric.ByNode, "min")).Definition())
	for _, data := range []string{
		"", "null", good + "{}", strings.Replace(good, "{", `{"later":1,`, 1), strings.Replace(good, "min", "mode", 1),
		strings.Repeat(" ", maxDefinitionBytes) + good,
	} {
		if _, err := ParseDefinition([]byte(data)); err == nil {
			t.Errorf("accepted %.100q", data)
		}
	}
}

func FuzzParseDefinition(f *testing.F) {
	rule := ruleOf(metric.ByGroup, "min p99.9 outliers")
	rule.Groups, rule.Derived = map[string]string{"rack": "n[0-9]*"}, map[string]string{"y": "x > 1 ? max(x, 2) / 3 : -x"}
	rule.Metrics, rule.Instances, rule.OutlierSigma = []string{"[w-y]*"}, []string{"*"}, new(2.5)
	f.Add(compile(f, rule).Definition())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ParseDefinition(data)
		if err != nil {
			return
		}
		again, err := ParseDefinition(p.Definition())
		if err != nil || string(again.Definition()) != string(p.Definition()) {
			t.Fatalf("%s is not canonical: %v", p.Definition(), err)
		}
		resultsOf(t, p, fold(p, "n1", series(1, 2)...))
	})
}
