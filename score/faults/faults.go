// Package faults has the rules for what counts as a fault of a node's hardware. A node's health
// and the findings node_fault and slow_node all go by them. docs/admin/health.md lists the kinds.
package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"strobe/metric"
	"strobe/quantity"
)

// The kinds of fault.
const (
	MemoryUncorrected = "memory_uncorrected"
	MemoryCorrected   = "memory_corrected"
	GPULost           = "gpu_lost"
	GPUXID            = "gpu_xid"
	GPUUncorrected    = "gpu_uncorrected"
	GPURemap          = "gpu_remap"
	GPURecovery       = "gpu_recovery"
	GPULink           = "gpu_link"
	LinkDown          = "link_down"
	LinkSlow          = "link_slow"
	LinkErrors        = "link_errors"
	LinkFlapping      = "link_flapping"
	Throttling        = "throttling"
	Fan               = "fan"
	Supply            = "supply"
	Chassis           = "chassis"
)

// Fault is something wrong with one device.
type Fault struct {
	Kind, Node, Set, Instance string
	// Message is a clause in the past tense that names the device, and not the node.
	Message string
	// Period is when it was seen.
	metric.Period
	// Fatal means that it ends jobs or damages their results. Other faults slow jobs down, or warn of worse.
	Fatal bool
	// Lasting marks a state, such as a link that is down, and not a count of errors.
	Lasting bool
	// Inherited marks a state that held at the first reading.
	Inherited bool
	// Over means that the state has ended, or that the count has begun anew, as it does at a reboot.
	Over bool
}

// Limits are the amounts from which something is a fault.
type Limits struct {
	// Throttled is a share of the time.
	Throttled                     float64
	FabricErrors, CorrectedErrors float64
}

// IsThrottled takes the share of the time for which a device was held back.
func (l Limits) IsThrottled(share float64) bool { return share >= l.Throttled }

// IsDamaged takes how often a link damaged data.
func (l Limits) IsDamaged(errors float64) bool { return errors >= l.FabricErrors }

// IsSlowLink compares a link's rate with what it should be. One that loses lanes or a generation of speed loses over a fifth.
func IsSlowLink(rate, usual float64) bool { return rate < 0.8*usual }

// Part is a kind of hardware.
type Part int

// The parts.
const (
	Memory Part = iota
	GPUs
	Links
	CPUs
	Enclosure
)

// Search says where to look for faults.
type Search struct {
	Limits
	Parts []Part
	Nodes []string
	metric.Period
	// Held, if set, returns the times within the period for which a device counts. The reading that follows
	// each is taken too, since it is the first to show a fault that ended a job.
	Held func(node, set, instance string) metric.Periods
	// LinksSince, if it is before the period, is from when to learn which ports are cabled, and how fast.
	LinksSince metric.Time
}

// Found is the outcome of a Search.
type Found struct {
	// Faults are sorted by node, and then the fatal ones first.
	Faults []Fault
	// Read has the parts of each node that had readings.
	Read map[string][]Part
}

// watcher follows one device through its rows.
type watcher interface {
	observe(r *row)
}

// rule finds the faults in one set.
type rule struct {
	part    Part
	set     string
	columns []string
	watch   func() watcher
	// judge takes all devices, sorted by node and instance.
	judge func(devices []*device, limits Limits) []Fault
}

var rules = sync.OnceValue(func() []rule {
	return slices.Concat([]rule{memoryRule()}, gpuRules(), linkRules(), []rule{cpuRule(), enclosureRule()})
})

// Find reads only the rows of the search's nodes.
func Find(ctx context.Context, data quantity.Data, search Search) (Found, error) {
	found := Found{Read: map[string][]Part{}}
	for _, r := range rules() {
		if !slices.Contains(search.Parts, r.part) || len(search.Nodes) == 0 || data.Schema(r.set) == nil {
			continue
		}
		devices, err := readDevices(ctx, data, &search, &r)
		if err != nil {
			return found, fmt.Errorf("reading set %s: %w", r.set, err)
		}
		for _, d := range devices {
			if d.hasValues && !slices.Contains(found.Read[d.node], r.part) {
				found.Read[d.node] = append(found.Read[d.node], r.part)
			}
		}
		for _, f := range r.judge(devices, search.Limits) {
			f.Set = r.set
			found.Faults = append(found.Faults, f)
		}
	}
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(found.Faults, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(rank[a.Fatal], rank[b.Fatal]))
	})
	return found, nil
}

// report collects the faults of one device after another.
type report struct {
	*device
	faults []Fault
}

func (r *report) add(f Fault, format string, args ...any) {
	f.Node, f.Instance, f.Message = r.node, r.instance, fmt.Sprintf(format, args...)
	r.faults = append(r.faults, f)
}

// addErrors reports a count of errors, of which one is too many.
func (r *report) addErrors(kind string, c *counter, format string, args ...any) {
	if c.total > 0 {
		r.add(Fault{Kind: kind, Period: c.when, Fatal: true, Over: c.sinceReset == 0}, format, args...)
	}
}

// addState reports a state, if it ever held.
func (r *report) addState(kind string, fatal bool, s *state, format string, args ...any) {
	if s.when.To > 0 {
		r.add(Fault{Kind: kind, Period: s.when, Fatal: fatal, Lasting: true, Inherited: s.inherited, Over: !s.holds || r.isStale(s.readAt)}, format, args...)
	}
}
