package pmu

import (
	"errors"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func encode(env source.Env, name, text string) (Event, error) {
	p, err := Load(env, name, nil)
	if err != nil {
		return Event{}, err
	}
	terms, err := ParseTerms(text)
	if err != nil {
		return Event{}, err
	}
	return p.Encode(terms)
}

func TestCapturedPMUs(t *testing.T) {
	env := source.Env{Root: testenv.Capture(t, "perf-pmu-goperfevent")}
	for _, c := range []struct {
		pmu, text string
		want      Event
	}{
		{"cpu", "cpu-cycles", Event{Config: Config{0x3c}, Scale: 1}},
		{"cpu", "mem-stores", Event{Config: Config{0x82d0}, Scale: 1}},
		{"cpu", "mem-stores,umask=0x41,edge", Event{Config: Config{1<<18 | 0x41d0}, Scale: 1}},
		{"cpu", "inv,event=010,cmask=2", Event{Config: Config{2<<24 | 1<<23 | 10}, Scale: 1}},
		{"cpu", "event=0xcd,ldlat=3,frontend=0x10000", Event{Config: Config{0xcd, 0x10003}, Scale: 1}},
		{"cpu", "offcore_rsp=0xffffffffffffffff,config2=7", Event{Config: Config{0, 1<<64 - 1, 7}, Scale: 1}},
		{"fake", "splitevent=0xf", Event{Config: Config{0b101101}, Scale: 1}},
		{"fake", "splitevent=0xa", Event{Config: Config{0b100100}, Scale: 1}},
		{"fake", "scaled", Event{Scale: 2.5e-10, Unit: "Joules"}},
		{"fake", "united", Event{Scale: 1, Unit: "Joules"}},
	} {
		if got, err := encode(env, c.pmu, c.text); err != nil || got != c.want {
			t.Errorf("%s/%s/ = %+v, %v; want %+v", c.pmu, c.text, got, err, c.want)
		}
	}
}

func tree(t testing.TB, files map[string]string) source.Env {
	env := source.Env{Root: t.TempDir()}
	sourcetest.Write(t, env.Path(Dir), files)
	return env
}

func TestEventsThatCannotBeEncoded(t *testing.T) {
	env := tree(t, map[string]string{
		"p/type": "12\n", "p/format/event": "config:0-7\n", "p/format/node": "config1:0-3\n",
		"p/format/wide": "config:60-64\n", "p/format/far": "config3:0-7\n",
		"p/events/hop": "event=1,node=?\n", "p/events/junk": "= =\n",
		"p/events/level": "event=2\n", "p/events/level.snapshot": "1\n",
		"p/events/odd": "event=3\n", "p/events/odd.scale": "nan\n",
	})
	if got, err := encode(env, "p", "hop,node=5"); err != nil || got.Config != (Config{1, 5}) {
		t.Errorf("a supplied value gave %+v, %v", got, err)
	}
	for text, want := range map[string]string{
		"hop": "needs a value for node", "event=256": "does not fit in its 8 bits", "wide=1": "does not name bits",
		"far=1": "does not name bits", "junk": "neither", "level": "only counts", "odd": "not a positive number",
		"umask=1": "no such event", "hip": "no such event", "../type": "neither", "event=1,event=2": "twice",
		"event=-1": "not a decimal", "": "neither",
	} {
		_, err := encode(env, "p", text)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrUnknown) != (want == "no such event") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestCPUsOfAPMU(t *testing.T) {
	env := tree(t, map[string]string{
		"shared/type": "1", "shared/cpumask": "0,2\n", "idle/type": "2", "idle/cpumask": "\n",
		"atom/type": "3", "atom/cpus": "2-3\n", "plain/type": "4",
		"badmask/type": "5", "badmask/cpumask": "ff", "badtype/type": "4294967296",
	})
	online := []int{0, 1, 2, 3}
	for name, want := range map[string]PMU{
		"shared": {Shared: true, CPUs: []int{0, 2}}, "idle": {Shared: true}, "atom": {CPUs: []int{2, 3}}, "plain": {CPUs: online},
	} {
		if p, err := Load(env, name, online); err != nil || p.Shared != want.Shared || !slices.Equal(p.CPUs, want.CPUs) {
			t.Errorf("%s is %+v, %v", name, p, err)
		}
	}
	for _, name := range []string{"badmask", "badtype", "missing"} {
		if p, err := Load(env, name, online); err == nil {
			t.Errorf("%s is %+v", name, p)
		}
	}
}

func FuzzFormat(f *testing.F) {
	f.Add("config:0-7,32-35,59-60", uint64(0x1c7))
	f.Fuzz(func(t *testing.T, text string, value uint64) {
		var config Config
		format, err := parseFormat(text)
		if err != nil || format.deposit(value, &config) != nil {
			return
		}
		if got := config[format.word]; got&^format.mask != 0 || bits.OnesCount64(got) != bits.OnesCount64(value) {
			t.Errorf("%#x in %q became %#x", value, text, got)
		}
	})
}

func FuzzEvent(f *testing.F) {
	f.Add("named,umask=3", "event=0x04,umask=?", "6.103515625e-5")
	env := tree(f, map[string]string{"p/type": "1", "p/format/event": "config:0-7", "p/format/umask": "config:8-15"})
	f.Fuzz(func(t *testing.T, text, named, scale string) {
		sourcetest.Write(t, env.Path(Dir, "p/events"), map[string]string{"named": named, "named.scale": scale})
		if event, err := encode(env, "p", text); err == nil && event.Scale <= 0 {
			t.Errorf("scale %v", event.Scale)
		}
	})
}
