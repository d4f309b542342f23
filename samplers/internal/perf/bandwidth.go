package perf

import (
	"errors"
	"fmt"

	"strobe/metric"
	"strobe/samplers/internal/pmu"
	"strobe/samplers/internal/source"
)

func memoryBandwidth(open opener) source.Definition {
	return source.Definition{
		Name: "memory_bandwidth",
		Help: "Traffic between each socket and its DRAM, devices' included, from the perf events of Intel's and AMD's " +
			"memory controllers. Counting starts when the sampler does.",
		Instance:    "the socket: `socket0`",
		MinInterval: uncoreMinInterval,
		Metrics: []metric.Metric{
			source.Counter("read", "bytes", "Read from memory; unknown on AMD before Zen 4, which counts only the total"),
			source.Counter("write", "bytes", "Written to memory; unknown on AMD before Zen 4"),
			source.Counter("total", "bytes", "Read and written"),
		},
		New: func(env source.Env) (source.Sampler, error) { return openEventSampler(env, planBandwidth, open) },
	}
}

func planBandwidth(h *host) (*layout, error) {
	l := &layout{}
	for _, m := range h.env.Schema.Metrics {
		l.columns = append(l.columns, newColumn(m, cacheLineBytes))
	}
	for _, f := range families(h) {
		for i, name := range h.matchPMUs(f.pmus) {
			probes, err := f.probes(h, name)
			if i == 0 && errors.Is(err, pmu.ErrUnknown) {
				break
			}
			// A sum that lacked one channel would pass for less traffic.
			if err != nil {
				return nil, err
			}
			l.probes = append(l.probes, probes...)
		}
		if len(l.probes) > 0 {
			return l, nil
		}
	}
	return nil, source.Absent("no known memory controller in %s; on bare metal, try modprobe intel_uncore or modprobe amd_uncore",
		h.env.Path(pmu.Dir))
}

func (f *family) probes(h *host, name string) ([]probe, error) {
	p, err := pmu.Load(h.env, name, h.online)
	if err != nil {
		return nil, err
	}
	if !p.Shared {
		return nil, fmt.Errorf("PMU %s has no cpumask", name)
	}
	const read, write, total = 0, 1, 2
	var probes []probe
	for _, part := range []struct {
		events  []string
		columns []int
	}{{f.reads, []int{read, total}}, {f.writes, []int{write, total}}, {f.undivided, []int{total}}} {
		for _, text := range part.events {
			terms, err := pmu.ParseTerms(text)
			if err != nil {
				return nil, err
			}
			event, err := p.Encode(terms)
			if err != nil {
				return nil, err
			}
			found, err := probesOf(h, p, event, perSocket, probe{label: name + "/" + text + "/", columns: part.columns})
			if err != nil {
				return nil, err
			}
			probes = append(probes, found...)
		}
	}
	return probes, nil
}
