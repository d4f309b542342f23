package perf

import (
	"fmt"
	"strconv"

	"strobe/samplers/internal/pmu"
)

// scope says what a row stands for.
type scope string

const (
	perSocket scope = "socket"
	perPMU    scope = "pmu"
	perCPU    scope = "cpu"
)

func cpuInstance(cpu int) string { return "cpu" + strconv.Itoa(cpu) }

// probesOf returns a copy of template for each CPU on which an event has to be
// opened, so that nothing is counted twice.
func probesOf(h *host, p *pmu.PMU, event pmu.Event, per scope, template probe) ([]probe, error) {
	var probes []probe
	covered := map[string]bool{}
	for _, cpu := range p.CPUs {
		socket, err := h.env.SocketOf(cpu)
		if err != nil {
			return nil, fmt.Errorf("PMU %s: %w", p.Name, err)
		}
		if event.PerPackage && !p.Shared && covered[socket] {
			continue
		}
		covered[socket] = true
		template.target = target{pmuType: p.Type, config: event.Config, cpu: cpu}
		switch per {
		case perCPU:
			template.instance = cpuInstance(cpu)
		case perPMU:
			template.instance = socket + "/" + p.Name
		default:
			template.instance = socket
		}
		probes = append(probes, template)
	}
	return probes, nil
}
