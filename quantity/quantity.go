// Package quantity is the one catalogue of what CPU use, memory, power, network
// traffic and so on are, and the one way to work each out from rows or roll-ups.
// Scores, findings, plots, top and analyze all take their figures from here.
package quantity

import (
	"slices"
	"sync"

	"strobe/internal/units"
	"strobe/metric"
)

// Quantity is one number for each node and moment.
type Quantity struct {
	// Name is one such as "cpu", or SET.COLUMN.
	Name  string `json:"metric"`
	Title string `json:"title"`
	// Unit is "cpus", "bytes", "bytes_per_second", "watts", "percent" and so on.
	Unit string `json:"unit"`
	Help string `json:"help,omitempty"`
	// Intensive means that nodes and instances are averaged, as a sum has no meaning.
	Intensive bool `json:"intensive"`

	// Sources are the ways to measure it, best first. Each node is measured by the first that it has.
	// Quantities may share them, so they must not be changed in place.
	Sources []Source `json:"-"`
	// addends are in other sets, and Batches adds them to the sources that lack them.
	addends []Source
	// onGPUs are further sources, which mean something only once OnGPUs has narrowed them to a job.
	onGPUs []Source
}

// shared makes a quantity once. It is for the large ones that scoring asks for many times in each job.
func shared(build func() Quantity) func() Quantity {
	return sync.OnceValue(func() Quantity {
		q := build()
		q.Sources = slices.Clip(q.Sources)
		return q
	})
}

// only returns q with the sources that pass a test. Sources are large, so it copies none while those lie side by side.
func (q Quantity) only(test func(*Source) bool) Quantity {
	first, end := 0, len(q.Sources)
	for first < end && !test(&q.Sources[first]) {
		first++
	}
	for first < end && !test(&q.Sources[end-1]) {
		end--
	}
	q.Sources = q.Sources[first:end:end]
	if q.hasSource(func(s *Source) bool { return !test(s) }) {
		return q.edit(test)
	}
	return q
}

// edit returns q with what change makes of each source, and without those for which it returns false.
func (q Quantity) edit(change func(*Source) bool) Quantity {
	edited := slices.Clone(q.Sources)
	q.Sources = edited[:0]
	for i := range edited {
		if change(&edited[i]) {
			q.Sources = append(q.Sources, edited[i])
		}
	}
	return q
}

// hasSource reports whether one of q's passes a test.
func (q Quantity) hasSource(test func(*Source) bool) bool {
	for i := range q.Sources {
		if test(&q.Sources[i]) {
			return true
		}
	}
	return false
}

// OfNodes returns q for whole nodes, whatever ran there.
func (q Quantity) OfNodes() Quantity { return q.only(func(s *Source) bool { return !s.IsOwn() }) }

// OfEachJob returns only the sources whose instance is a job.
func (q Quantity) OfEachJob() Quantity {
	return q.only(func(s *Source) bool { return s.Scope == OfJob })
}

// Own returns only the sources that measure a job or a step by itself.
func (q Quantity) Own() Quantity { return q.only((*Source).IsOwn) }

// ForJob returns q for one job, or for one of its steps if that is not empty.
// The job's own rows come first, and then those of its nodes.
func (q Quantity) ForJob(job *metric.Job, step string) Quantity {
	if step == "" {
		q = q.only(func(s *Source) bool { return s.Scope != OfStep })
	}
	if !q.hasSource(func(s *Source) bool { return s.Scope != OfNode }) {
		return q
	}
	return q.edit(func(s *Source) bool {
		switch s.Scope {
		case OfJob:
			*s = s.named(namesOf(job)...)
		case OfStep:
			names := namesOf(job)
			for i := range names {
				names[i] += "." + step
			}
			*s = s.named(names...)
		case OfServer:
			s.narrowServers(func(_, _, id string) bool { return job.HasLustreID(id) })
		}
		return true
	})
}

func namesOf(job *metric.Job) []string { return slices.Concat([]string{job.ID}, job.Aliases) }

func (s *Source) narrowServers(keep func(fileSystem, target, job string) bool) {
	before := s.Match
	s.stored = 0
	s.Match = func(node, instance string) bool {
		return keep(metric.SplitLustreJob(instance)) && (before == nil || before(node, instance))
	}
}

// Narrow returns q for one instance, or q itself if instance is empty.
func (q Quantity) Narrow(instance string) Quantity {
	if instance == "" {
		return q
	}
	q.addends, q.onGPUs = nil, nil
	return q.OfNodes().edit(func(s *Source) bool {
		if s.Scope == OfServer {
			s.narrowServers(func(fileSystem, target, job string) bool {
				return instance == fileSystem || instance == target || instance == target+"/"+job
			})
		} else {
			*s = s.named(instance)
		}
		return true
	})
}

// In returns q with only the sources that the data has. Each is followed by its
// reductions, for the nodes whose raw rows are not forwarded.
func (q Quantity) In(data Data) Quantity {
	all, reductions := q.Sources, Reductions(data)
	q.Sources = nil
	for _, s := range all {
		if s.Fits(data.Schema(s.Set)) {
			q.Sources = append(q.Sources, s)
		}
		for _, schema := range reductions[s.Set] {
			if reduced, ok := s.Over(schema); ok {
				q.Sources = append(q.Sources, reduced)
			}
		}
	}
	return q
}

// OfColumn returns a gauge as it is, or a counter's rate, in a unit without a prefix.
func OfColumn(set string, m metric.Metric) Quantity {
	unit := metric.ParseUnit(m.ImpliedUnit())
	q := Quantity{Name: set + "." + m.Name, Title: set + " " + m.Name, Help: m.Help, Unit: unit.Base}
	q.Intensive = slices.Contains([]string{"pct", "hz", "celsius", "ratio"}, unit.Base)
	if q.Unit == "pct" {
		q.Unit = units.Percent
	}
	if m.Kind == metric.Counter {
		q.Title += ", per second"
	}
	if m.Kind == metric.Counter || unit.IsRate {
		q.Unit += "_per_second"
	}
	if q.Unit == "joules_per_second" {
		q.Unit = units.Watts
	}
	each := Column(set, m)
	each.Divisor, each.Mean = unit.PerBase, q.Intensive
	// The instance "all" holds the others, which would otherwise count twice.
	q.Sources = []Source{each.named(totalNames()...), each}
	return q
}

// Column returns the source that is a gauge as it is stored, or a counter's rate.
func Column(set string, m metric.Metric) Source {
	s := Level(set, m.Name)
	s.Rate, s.transient, s.signed = m.Kind == metric.Counter, true, true
	if set == metric.LustreJobsSet {
		s.Scope = OfServer
	}
	return s
}

// totalNames are those of the instance that is a node's total. An import may give it no name.
func totalNames() []string { return []string{metric.AllInstances, ""} }
