package usage

import (
	"maps"
	"slices"
	"strconv"

	"strobe/metric"
	"strobe/query"
)

// amount is a sum that is unknown until something has been added.
type amount struct {
	sum   float64
	known bool
}

func known(x float64) amount { return amount{x, true} }

func (a *amount) addKnown(x *float64) {
	if x != nil {
		a.add(known(*x), 1)
	}
}

func (a *amount) add(other amount, share float64) {
	a.sum += other.sum * share
	a.known = a.known || other.known
}

// value leaves out the last digits, which have only the rounding errors of many additions.
func (a amount) value() *float64 {
	if !a.known {
		return nil
	}
	return new(tidy(a.sum))
}

func tidy(x float64) float64 {
	const digits, least = 11, 1e-10
	if x < least {
		return 0
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64) // it was just formatted
	return rounded
}

// amounts are in hours of nodes, CPUs or GPUs, and in watt-hours.
type amounts struct {
	capacity, allocated, idle, silent, measured, used amount
	capacityCores, allocatedCores, usedCores          amount
	allocatedGPUs, usedGPUs                           amount
	metered, jobEnergy, outsideEnergy                 amount
	// These say that some nodes' CPUs, some jobs' CPUs or some jobs' nodes are unknown.
	uncountedNodes, uncountedJobs, unplacedJobs bool
}

func (a *amounts) add(b *amounts, share float64) {
	a.capacity.add(b.capacity, share)
	a.allocated.add(b.allocated, share)
	a.idle.add(b.idle, share)
	a.silent.add(b.silent, share)
	a.measured.add(b.measured, share)
	a.used.add(b.used, share)
	a.capacityCores.add(b.capacityCores, share)
	a.allocatedCores.add(b.allocatedCores, share)
	a.usedCores.add(b.usedCores, share)
	a.allocatedGPUs.add(b.allocatedGPUs, share)
	a.usedGPUs.add(b.usedGPUs, share)
	a.metered.add(b.metered, share)
	a.jobEnergy.add(b.jobEnergy, share)
	a.outsideEnergy.add(b.outsideEnergy, share)
	a.uncountedNodes = a.uncountedNodes || b.uncountedNodes
	a.uncountedJobs = a.uncountedJobs || b.uncountedJobs
	a.unplacedJobs = a.unplacedJobs || b.unplacedJobs
}

// group is the sums of one row.
type group struct {
	amounts
	jobs  int
	nodes int
	// counted has the nodes. A day's nodes come one after the other, so it needs only lastNode.
	counted  map[string]bool
	lastNode string
}

func (g *group) add(node string, a *amounts, share float64) {
	g.amounts.add(a, share)
	if node == "" || node == g.lastNode || g.counted[node] {
		return
	}
	g.nodes++
	g.lastNode = node
	if g.counted != nil {
		g.counted[node] = true
	}
}

// groups has the total, and the rows of each grouping. Those that are not wanted are nil.
type groups struct {
	total                           group
	days, months, partitions, nodes *grouping
}

// grouping has rows by their keys.
type grouping struct {
	rows map[string]*group
	// interleaved means that a row's nodes do not come one after the other.
	interleaved bool
	// last is the row of lastKey, which is mostly the next one's too.
	last    *group
	lastKey string
}

func newGroups(q *query.UsageQuery) *groups {
	ifWanted := func(by string) *grouping {
		if by != q.By && (!q.Overview || by == query.ByNode) {
			return nil
		}
		return &grouping{rows: map[string]*group{}, interleaved: by == query.ByPartition}
	}
	return &groups{
		total: group{counted: map[string]bool{}},
		days:  ifWanted(query.ByDay), months: ifWanted(query.ByMonth), partitions: ifWanted(query.ByPartition), nodes: ifWanted(query.ByNode),
	}
}

func (g *groups) by(name string) *grouping {
	return map[string]*grouping{query.ByDay: g.days, query.ByMonth: g.months, query.ByPartition: g.partitions, query.ByNode: g.nodes}[name]
}

func (g *grouping) row(key string) *group {
	if g.last != nil && key == g.lastKey {
		return g.last
	}
	if g.rows[key] == nil {
		g.rows[key] = &group{}
		if g.interleaved {
			g.rows[key].counted = map[string]bool{}
		}
	}
	g.last, g.lastKey = g.rows[key], key
	return g.last
}

func (g *grouping) add(key, node string, a *amounts, share float64) {
	if g != nil {
		g.row(key).add(node, a, share)
	}
}

func (g *grouping) countJob(key string) {
	if g != nil {
		g.row(key).jobs++
	}
}

// place says which rows some amounts belong to.
type place struct {
	day             *day
	node, partition string
}

func (g *groups) add(p place, a *amounts, share float64) {
	g.total.add(p.node, a, share)
	g.days.add(p.day.name, p.node, a, share)
	g.months.add(p.day.month(), p.node, a, share)
	g.partitions.add(p.partition, p.node, a, share)
	g.nodes.add(p.node, p.node, a, share)
}

// countJob counts a run once in each row that it has a part in.
func (m *month) countJob(job *metric.Job) {
	m.groups.months.countJob(m.days[0].month())
	for i := 0; i < len(m.days) && m.groups.days != nil; i++ {
		if today := &m.days[i]; job.Start < today.To && (job.End > today.From || job.Start >= today.From) {
			m.groups.days.countJob(today.name)
		}
	}
	if job.Start < m.From && m.From > m.period.From {
		return // an earlier month has counted it in the rest
	}
	m.groups.total.jobs++
	m.groups.partitions.countJob(job.Partition)
	if m.groups.nodes == nil {
		return
	}
	if len(job.Spans) == 0 {
		m.groups.nodes.countJob("")
	}
	for _, node := range job.Nodes() {
		if m.fleet.includes(node) {
			m.groups.nodes.countJob(node)
		}
	}
}

// addNode adds a node's month. Its time in jobs goes to their partitions, and the rest to the partition that had most of it.
func (m *month) addNode(node string) {
	t, cpus, reporting := m.timelines[node], m.fleet.node(node).cpus, m.reporting[node]
	var main string
	if m.groups.partitions != nil {
		main = t.mainPartition()
	}
	var a amounts
	for i := range t.segments {
		s := &t.segments[i]
		if s.allocated < 1 {
			s.outsideJobs(&a, cpus, hoursOf(reporting.Overlap(s.From, s.To)))
			m.groups.add(place{s.day, node, main}, &a, 1)
		}
		if len(s.parts) > 0 {
			s.insideJobs(&a, cpus)
		}
		for _, p := range s.parts {
			m.groups.add(place{s.day, node, p.partition}, &a, p.share)
		}
	}
}

// capacity makes a the amounts of a share of the segment, on a node with that many CPUs.
func (s *segment) capacity(a *amounts, share, cpus float64) {
	hours := share * hoursOf(s.To-s.From)
	*a = amounts{}
	a.capacity, a.capacityCores, a.metered = known(hours), known(hours*cpus), known(share*s.power.hours)
	a.uncountedNodes = cpus == 0
}

func (s *segment) outsideJobs(a *amounts, cpus, reportedHours float64) {
	s.capacity(a, 1-s.allocated, cpus)
	a.idle = known((1 - s.allocated) * reportedHours)
	a.silent = known(max(0, a.capacity.sum-a.idle.sum))
	a.outsideEnergy = amount{s.power.outside, s.power.hours > 0}
}

func (s *segment) insideJobs(a *amounts, cpus float64) {
	const percent = 100
	hours := hoursOf(s.To - s.From)
	s.capacity(a, s.allocated, cpus)
	a.allocated = a.capacity
	a.allocatedCores = amount{s.cpus * hours, !s.lacksCPUs || s.cpus > 0}
	a.uncountedJobs = s.lacksCPUs
	a.allocatedGPUs = amount{s.gpus * hours, s.hasGPUs}
	a.jobEnergy = amount{s.power.inside, s.power.hours > 0}

	// The node's own work, or a busier neighbour in the same window, cannot make jobs use more than they held.
	a.usedCores = amount{s.busyCPUs.inside, s.busyCPUs.hours > 0}
	if !s.lacksCPUs {
		a.usedCores.sum = min(a.usedCores.sum, s.cpus*s.busyCPUs.hours)
	}
	gpuShare := min(s.busyGPUs.inside/percent, s.allocated*s.busyGPUs.hours)
	a.usedGPUs = amount{gpuShare * float64(s.gpuCount), s.busyGPUs.hours > 0}
	if a.usedCores.known && cpus > 0 {
		a.measured = known(s.allocated * s.busyCPUs.hours)
		a.used = known(min(a.measured.sum, max(a.usedCores.sum/cpus, gpuShare)))
	}
}

// rows returns those of a grouping, sorted, with the one that has no key last.
func (g *groups) rows(by string, tariff query.Tariff, anyReported bool) []query.UsageRow {
	groups := g.by(by).rows
	keys := slices.Sorted(maps.Keys(groups))
	if len(keys) > 0 && keys[0] == "" {
		keys = append(keys[1:], "")
	}
	rows := make([]query.UsageRow, len(keys))
	for i, key := range keys {
		rows[i] = groups[key].row(tariff, anyReported)
		if key != "" {
			rows[i].Key = &key
		}
	}
	return rows
}

func (g *group) row(tariff query.Tariff, anyReported bool) query.UsageRow {
	r := query.UsageRow{
		Nodes: g.nodes, Jobs: g.jobs, AllocatedNodeHours: tidy(g.allocated.sum), MeasuredNodeHours: tidy(g.measured.sum),
		CapacityNodeHours: new(tidy(g.capacity.sum)), IdleNodeHours: new(tidy(g.idle.sum)), SilentNodeHours: new(tidy(g.silent.sum)),
		UsedNodeHours: g.used.value(), CapacityCoreHours: g.capacityCores.value(), AllocatedCoreHours: g.allocatedCores.value(),
		UsedCoreHours: g.usedCores.value(), AllocatedGPUHours: g.allocatedGPUs.value(), UsedGPUHours: g.usedGPUs.value(),
	}
	if g.allocated.sum == 0 && !g.unplacedJobs {
		r.UsedNodeHours, r.AllocatedCoreHours, r.UsedCoreHours = new(0.0), new(0.0), new(0.0)
	}
	g.withholdUnknown(&r, anyReported)
	g.addEnergy(&r, tariff)
	return r
}

func (g *group) withholdUnknown(r *query.UsageRow, anyReported bool) {
	explain := func(reason string) { r.Reasons = append(r.Reasons, reason) }
	switch {
	case g.unplacedJobs:
		r.IdleNodeHours, r.SilentNodeHours = nil, nil
		explain("idle and silent hours are unknown, as some jobs' records name no nodes")
		if g.capacity.sum == 0 || g.capacity.sum < g.allocated.sum {
			r.CapacityNodeHours, r.CapacityCoreHours = nil, nil
			explain("the capacity is unknown, as those jobs ran on nodes that Strobe does not know")
		}
	case !anyReported && g.silent.sum > 0:
		r.IdleNodeHours = nil
		explain("idle hours are unknown, as no node has rows in the period; all time outside jobs counts as silent")
	}
	if g.uncountedNodes {
		r.CapacityCoreHours = nil
		explain("the capacity in core-hours is unknown, as some nodes have not reported how many CPUs they have")
	}
	if g.uncountedJobs {
		explain("allocated core-hours lack the jobs whose number of CPUs is unknown")
	}
	if r.UsedNodeHours == nil {
		explain("use is unknown, as no node reported the load and number of its CPUs during a job")
	}
}

func (g *group) addEnergy(r *query.UsageRow, tariff query.Tariff) {
	const secondsPerHour, kilo = 3600, 1000
	if !g.jobEnergy.known && !g.outsideEnergy.known {
		r.Reasons = append(r.Reasons, "energy is unknown, as no node reported its power")
		return
	}
	wattHours := g.jobEnergy.sum + g.outsideEnergy.sum
	r.MeteredNodeHours, r.EnergyJoules = tidy(g.metered.sum), new(tidy(wattHours*secondsPerHour))
	r.JobEnergyJoules, r.OutsideEnergyJoules = new(tidy(g.jobEnergy.sum*secondsPerHour)), new(tidy(g.outsideEnergy.sum*secondsPerHour))
	if tariff.Price != nil {
		r.Cost = new(tidy(wattHours / kilo * *tariff.Price))
	}
	if tariff.Carbon != nil {
		r.CarbonKilograms = new(tidy(wattHours / kilo * *tariff.Carbon / kilo))
	}
}
