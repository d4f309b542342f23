package perf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/samplers/internal/pmu"
	"strobe/samplers/internal/source"
)

const uncoreSet = "uncore"

type uncoreOptions struct {
	// Each of these tables adds a column for an event outside the cores, such as a memory controller's.
	Events []uncoreEvent `toml:"events"`
}

func (o *uncoreOptions) Validate() error {
	var columns []column
	for _, e := range o.Events {
		columns = append(columns, e.column(metric.Counter, "events", 1))
	}
	return checkDistinct(uncoreSet, "events", columns)
}

type uncoreEvent struct {
	naming
	// PMU is a shell pattern for names in `/sys/bus/event_source/devices`. PMUs that lack the event or one of its terms are
	// passed over. It is required.
	PMU source.Pattern `toml:"pmu"`
	// Event is a name from the PMU's `events/`; or terms from its `format/`, or `config`, `config1` and `config2`; or a name and
	// then terms that complete or override it. It is required.
	Event pmu.Terms `toml:"event"`
	// Per says what gets a row: each `"socket"`, summed over its PMUs; each `"pmu"` of each socket; or each `"cpu"`. The default
	// is `"socket"`.
	Per scope `toml:"per"`
}

func (e *uncoreEvent) Validate() error {
	switch {
	case e.PMU == "":
		return tomlconf.Invalid("pmu", `is missing; it names PMUs in /%s, such as "uncore_cha_*"`, pmu.Dir)
	case e.Event == nil:
		return tomlconf.Invalid("event", `is missing; it is a name, or terms such as "event=0x04,umask=0x03"`)
	case !slices.Contains([]scope{"", perSocket, perPMU, perCPU}, e.Per):
		return tomlconf.Invalid("per", `must be "socket", "pmu" or "cpu", not %.40q`, e.Per)
	}
	return e.validate()
}

func uncore(open opener) source.Definition {
	return source.Definition{
		Name: uncoreSet,
		Help: "The perf events that the configuration lists, of any PMU in /sys/bus/event_source/devices. " +
			"Counting starts when the sampler does.",
		Instance:    "the socket, `socket0`; or as an event's `per` says, `socket0/uncore_cha_3` or `cpu0`",
		Extra:       "Each of `[[samplers.uncore.events]]` is a counter: its `name`, followed by its unit.",
		MinInterval: uncoreMinInterval,
		Describe: func(name string) (metric.Metric, bool) {
			stem, unit := source.CutUnit(name)
			// The name does not tell whether the scale is whole.
			return metric.Metric{Name: name, Kind: metric.Counter, Type: metric.Float, Unit: unit}, stem != ""
		},
		Options: func() any { return &uncoreOptions{} },
		Lacking: func(env source.Env) bool { return len(env.Options.(*uncoreOptions).Events) == 0 },
		New: func(env source.Env) (source.Sampler, error) {
			options := env.Options.(*uncoreOptions)
			if len(options.Events) == 0 {
				return nil, source.Absent("no event is configured; add [[samplers.uncore.events]] with name, pmu and event")
			}
			return openEventSampler(env, options.plan, open)
		},
	}
}

func (o *uncoreOptions) plan(h *host) (*layout, error) {
	if !slices.ContainsFunc(o.Events, func(e uncoreEvent) bool { return slices.ContainsFunc(h.pmus, e.PMU.Matches) }) {
		return nil, source.Absent("no PMU in %s matches a configured event", h.env.Path(pmu.Dir))
	}
	l := &layout{}
	for _, e := range o.Events {
		c, probes, err := e.plan(h, len(l.columns))
		if err == nil {
			// The kernel's unit is part of the name, so it is only now complete.
			err = schemaOf(uncoreSet, append(slices.Clip(l.columns), c)).Validate()
		}
		if err != nil {
			l.problem = cmp.Or(l.problem, fmt.Errorf("event %s: %w", e.Name, err))
			continue
		}
		l.columns, l.probes = append(l.columns, c), append(l.probes, probes...)
	}
	return l, nil
}

// plan passes over PMUs that do not have the event, as "uncore_imc_*" also
// matches the free-running ones. Any other fault would leave a sum too small.
func (e *uncoreEvent) plan(h *host, index int) (c column, probes []probe, err error) {
	missing := fmt.Errorf("no PMU matches %q", e.PMU)
	for _, name := range h.matchPMUs(e.PMU) {
		p, err := pmu.Load(h.env, name, h.online)
		if err != nil {
			return c, nil, err
		}
		event, err := p.Encode(e.Event)
		if errors.Is(err, pmu.ErrUnknown) {
			missing = err
			continue
		}
		if err != nil {
			return c, nil, err
		}
		own := e.columnFor(event)
		if c.Name != "" && own != c {
			return c, nil, fmt.Errorf("PMU %s has another unit or scale than those before it", name)
		}
		found, err := probesOf(h, p, event, e.Per, probe{label: "event " + e.Name + " of " + name, columns: []int{index}})
		if err != nil {
			return c, nil, err
		}
		c, probes = own, append(probes, found...)
	}
	if c.Name == "" {
		return c, nil, missing
	}
	return c, probes, nil
}

func (e *uncoreEvent) columnFor(event pmu.Event) column {
	switch event.Unit {
	case "":
		return e.column(metric.Counter, "events", event.Scale)
	case "MiB":
		return e.column(metric.Counter, "bytes", event.Scale*(1<<20))
	default:
		return e.column(metric.Counter, metric.Identifier(strings.ToLower(event.Unit)), event.Scale)
	}
}
