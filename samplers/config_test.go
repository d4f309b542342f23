package samplers

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
)

func TestPlans(t *testing.T) {
	for _, c := range []struct{ toml, sampler, want string }{
		{"", "cpu", "true 1s 1s"},
		{"sampling.interval = '10ms'", "cpu", "true 10ms 10ms"},
		{"sampling.interval = '10ms'", "lustre_jobs", "true 30s 30s"},
		{"samplers.lustre_jobs.interval = '10ms'", "lustre_jobs", "true 10ms 10ms"},
		{"sampling.interval = '7s'", "lustre_jobs", "true 35s 35s"},
		{"sampling.interval = '50s'", "rapl", "true 50s 12.5s"},
		{"samplers.cpu.enabled = false", "cpu", "false"},
		{"sampling.only = ['meminfo']\nsamplers.cpu.enabled = true", "cpu", "false"},
		{"", "perf_core", "false"},
		{"sampling.only = ['perf_core']", "perf_core", "true"},
		{"samplers.perf_core.enabled = true", "perf_core", "true"},
	} {
		config, got := DefaultConfig(), ""
		if err := tomlconf.Parse("f", []byte(c.toml), &config); err != nil {
			t.Fatal(err)
		}
		for _, plan := range config.Plans(Host{Root: "/"}) {
			if plan.Name == c.sampler {
				got = fmt.Sprint(plan.Enabled, " ", plan.Interval, " ", plan.ReadInterval)
			}
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%q: %s is %q, want %q", c.toml, c.sampler, got, c.want)
		}
	}
}

func TestOnlyALiveHostSharesTheTickGoroutine(t *testing.T) {
	config := DefaultConfig()
	if live, copied := config.Plans(Host{Root: "/"})[0], config.Plans(Host{Root: t.TempDir()})[0]; !live.Quick || copied.Quick {
		t.Errorf("%s is quick on the host: %v, and on a copy: %v", live.Name, live.Quick, copied.Quick)
	}
}

func TestImpossibleSettings(t *testing.T) {
	for text, want := range map[string]string{
		"sampling.interval = '9ms'":       "sampling.interval: must be a whole number of milliseconds from 10ms to 1h",
		"sampling.interval = '10.5ms'":    "whole number",
		"samplers.cpu.interval = '61m'":   "samplers.cpu.interval: must be",
		"samplers.cpu.interval = '0s'":    "samplers.cpu.interval: must be",
		"sampling.only = ['memifno']":     `the nearest is "meminfo"`,
		"sampling.only = []":              "nothing would be sampled",
		"[samplers.infinband]":            `the nearest valid key is "infiniband"`,
		"samplers.netdev.exclude = ['[']": "not a shell pattern",
	} {
		config := DefaultConfig()
		if err := tomlconf.Parse("f", []byte(text), &config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestDescribe(t *testing.T) {
	for name, want := range map[[2]string]metric.Kind{
		{"lustre_client", "read_bytes"}: metric.Counter, {"lustre_client", "write_bytes"}: metric.Counter,
		{"infiniband", "rx_bytes"}: metric.Counter, {"infiniband", "tx_bytes"}: metric.Counter, {"rapl", "energy_uj"}: metric.Counter,
		{"meminfo", "mem_total_bytes"}: metric.Gauge, {"meminfo", "mem_available_bytes"}: metric.Gauge,
		{"vmstat", "compact_fail_events"}: metric.Counter, {"cpu", "nonsense"}: "", {"nonsense", "rx_bytes"}: "",
	} {
		if m, _ := Describe(name[0], name[1]); m.Kind != want {
			t.Errorf("%v is a %q, want %q", name, m.Kind, want)
		}
	}
}

func TestReadOnceAbandonsAHungSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		forever := make(chan struct{})
		defer close(forever)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		readings := ReadOnce(ctx, []Plan{
			{Open: func() (Sampler, error) {
				<-forever
				return nil, ErrAbsent
			}},
			{Open: func() (Sampler, error) { return nil, ErrAbsent }},
		})
		if got := fmt.Sprint(readings[0].Err, "; ", readings[1].Err); got != "the source did not answer in time; not on this host" {
			t.Error(got)
		}
	})
}
