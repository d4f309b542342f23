package site

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

// printed is the exec sampler with a text in place of a command.
type printed struct {
	execSampler
	text string
}

func newPrinted(text string) *printed {
	return &printed{execSampler{reports: make([]report, 1)}, text}
}

func (p *printed) Sample(t *metric.Table) error {
	errs := []error{p.reports[0].update([]byte(p.text), &p.filter)}
	p.fill(t, errs)
	return errs[0]
}

const exposition = `# HELP jobs Jobs run,\nwith a \\ in the help.
# TYPE jobs counter
jobs{queue="a",user="x"} 18446744073709551615 1395066363000
jobs { user = "y" , queue = "b" , } 1e+06

# A remark
  inlet_celsius	-3.5
errors_total 4 # {trace="a"} 1
# TYPE slots_total gauge
slots_total 8
late 1
# TYPE late counter
DCGM_FI:PowerUsage{a=""} +Inf
nothing{} NaN
# TYPE wait_seconds histogram
# HELP wait_seconds Waits.
wait_seconds_bucket{le="+Inf"} 3
wait_seconds_sum 0.25
wait_seconds_count 3
# TYPE rtt summary
rtt{quantile="0.5"} 2.0
odd{path="C:\\a \"b\"\n",list="1,b=2",plain="é #}"} 1
# EOF`

func TestExposition(t *testing.T) {
	for _, text := range []string{exposition, "\ufeff" + strings.ReplaceAll(exposition, "\n", "\r\n")} {
		r := sourcetest.MustSample(t, newPrinted(text))
		r.Expect("queue=a,user=x", values{"jobs": "18446744073709551615"})
		r.Expect("queue=b,user=y", values{"jobs": "1000000"})
		r.Expect("", values{"inlet_celsius": "-3.5", "errors_total": "4", "dcgm_fi_power_usage": "", "nothing": "", "jobs": ""})
		r.Expect("le=+Inf", values{"wait_seconds_bucket": "3"})
		r.Expect(`list="1,b=2",path="C:\\a \"b\"\n",plain=é #}`, values{"odd": "1"})
		for _, want := range []metric.Metric{
			{Name: "jobs", Kind: metric.Counter, Type: metric.Uint, Help: `Jobs run, with a \ in the help.`},
			{Name: "inlet_celsius", Kind: metric.Gauge, Type: metric.Float, Unit: "celsius"},
			{Name: "errors_total", Kind: metric.Counter, Type: metric.Uint},
			{Name: "slots_total", Kind: metric.Gauge, Type: metric.Int},
			{Name: "late", Kind: metric.Counter, Type: metric.Uint},
			{Name: "wait_seconds_bucket", Kind: metric.Counter, Type: metric.Uint, Help: "Waits."},
			{Name: "wait_seconds_sum", Kind: metric.Counter, Type: metric.Float, Help: "Waits."},
			{Name: "rtt", Kind: metric.Gauge, Type: metric.Float},
		} {
			if got := column(r, want.Name); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	}
}

func TestBadLineCostsOnlyItself(t *testing.T) {
	for _, line := range []string{
		"x", "x y", "x 1,5", "x 1 234", "x 1 2 3", "x 0x10", "x-1", "x.y 1", "9x 1", "x 1e999", "time 1", "GOOD 1",
		`x{a=b} 1`, `x{a="b} 1`, `x{a="b" c="d"} 1`, `x{a="1",a="2"} 1`, `x{,} 1`, `x{`, `{a="b"} 1`,
		`x{a="` + strings.Repeat("b", metric.MaxTextBytes) + `"} 1`, strings.Repeat("x", 200) + " 1",
	} {
		r := sourcetest.Sample(t, newPrinted("good 1\n"+line+"\nalso 2\n"))
		testenv.WantError(t, r.Err, "line 2: ")
		r.Expect("", values{"good": "1", "also": "2"})
		if len(r.Schema.Metrics) != 2 || len(r.Rows) != 1 {
			t.Errorf("%.40s gave a column or a row", line)
		}
	}
}

func TestSeriesPrintedTwiceIsNull(t *testing.T) {
	r := sourcetest.Sample(t, newPrinted("a{x=\"1\",y=\"2\"} 1\na{y=\"2\",x=\"1\"} 2\n"))
	testenv.WantError(t, r.Err, "line 2: a is printed twice")
	r.Expect("x=1,y=2", values{"a": ""})
}

func TestSeriesComeAndGo(t *testing.T) {
	p := newPrinted("a{d=\"sda\"} 1.5\na{d=\"sdb\"} 2\na{d=\"loop0\"} 3\nb 4\n")
	p.filter.Exclude = []source.Pattern{"d=loop*", "b"}
	first := sourcetest.MustSample(t, p)
	first.ExpectInstances("d=sda", "d=sdb")
	p.text = `a{d="sdb"} 2`
	r := sourcetest.MustSample(t, p)
	r.ExpectInstances("d=sdb")
	if r.Schema != first.Schema {
		t.Errorf("the schema became %+v", r.Schema)
	}
	p.text = ""
	sourcetest.MustSample(t, p).ExpectInstances()
}

func TestLongHelpIsCut(t *testing.T) {
	r := sourcetest.MustSample(t, newPrinted("a 1\n# HELP a x"+strings.Repeat("é", 400)))
	if got := column(r, "a").Help; got != "x"+strings.Repeat("é", 255) {
		t.Errorf("got %q", got)
	}
}

func TestOutputOfNodeExporter(t *testing.T) {
	output, err := os.ReadFile(testenv.Capture(t, "node_exporter/expected/e2e-output.txt"))
	testenv.Check(t, err)
	// The whole is more than one command may print.
	for family := range strings.SplitSeq(string(output), "# HELP") {
		r := sourcetest.MustSample(t, newPrinted("# HELP"+family))
		var want []float64
		for line := range strings.Lines("#" + family) {
			if words := strings.Fields(line); line[0] != '#' {
				value, err := strconv.ParseFloat(words[len(words)-1], 64)
				testenv.Check(t, err)
				want = append(want, value)
			}
		}
		got := map[float64]int{}
		for _, row := range r.Rows {
			for i, m := range r.Schema.Metrics {
				if value, ok := row.Get(i, m.Type).Float(); ok {
					got[value]++
				}
				if strings.Contains(family, " counter\n") && m.Kind != metric.Counter {
					t.Errorf("%s is no counter", m.Name)
				}
			}
		}
		for _, value := range want {
			got[value]--
			if got[value] < 0 && !metric.FloatValue(value).IsNull() {
				t.Errorf("%v is missing from %.60s", value, family)
			}
		}
	}
}

func FuzzExposition(f *testing.F) {
	f.Add(exposition)
	f.Add("a{b=\"\xff\"} -1\na{b=\"\\\\xff\"} 18446744073709551615")
	f.Fuzz(func(t *testing.T, text string) {
		seen := map[string]bool{}
		for _, instance := range sourcetest.Sample(t, newPrinted(text)).Instances() {
			if seen[instance] {
				t.Errorf("two rows are named %q", instance)
			}
			seen[instance] = true
		}
	})
}
