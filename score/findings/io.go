package findings

import (
	"context"
	"math"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// covers reports whether a file system's figures speak for the whole job.
func (s *examiner) covers(f *measure.FileSystem, uses []*measure.Use) bool {
	return len(uses) > 0 && (f.Origin == measure.LustreServers || s.MostNodes(len(uses)))
}

// ioFinding is about some uses of a file system. Servers cannot tell nodes apart, so theirs is about all.
func (s *examiner) ioFinding(f *measure.FileSystem, resource string, uses []*measure.Use, figures evidence) (finding Finding, who string) {
	finding = findingWhileActive(resource, uses, figures)
	if f.Origin == measure.LustreServers {
		finding.Nodes = slices.Clone(s.Nodes)
		return finding, "By the servers' count, the job"
	}
	return finding, "On " + nameUses(uses) + " the job"
}

func (s *examiner) singleNodeIO(context.Context) (verdict, error) {
	var v verdict
	for _, f := range s.FileSystems {
		for _, d := range quantity.Directions() {
			// That a node which ran nothing did no I/O says nothing of the program.
			uses := calc.Filter(f.Bytes[d], func(u *measure.Use) bool { return !u.Unused })
			if f.Origin == measure.LustreServers || f.Origin == measure.LocalDisks || len(uses) < 2 || !s.covers(f, f.Bytes[d]) {
				continue
			}
			v.checked = true
			total, top := totalOf(uses), calc.Greatest(uses, func(u *measure.Use) float64 { return u.Total })
			if total < s.at.of(ioVolume) || top.Total < s.at.of(singleNodeShare)*total {
				continue
			}
			verb, advice := "read from", "If the ranks need different parts of the input, let each read its own, as with MPI-IO or parallel HDF5."
			if d == quantity.Write {
				verb, advice = "wrote to", "Write from many nodes, with MPI-IO, parallel HDF5 or a file for each node. Many programs have an option for it."
			}
			figures := evidence{"total_bytes": total, "node_bytes": top.Total, "node_share_pct": 100 * top.Total / total}
			v.add(findingWhileActive(f.Resource(d), []*measure.Use{top}, figures).costing(s.costOfOneNodesIO(f, len(uses))).
				saying("Of the %s that %s %s %s, %s went through %s alone.",
					units.FormatTraffic(total), words.Count(len(uses), "node"), verb, f.Name, units.FormatShare(top.Total/total), top.Node).
				advising("One node reaches only a part of a file system's speed, and the other %s may be waiting for it. %s", words.Count(len(uses)-1, "node"), advice))
		}
	}
	return v, nil
}

// costOfOneNodesIO is what the job would have saved of its stalls on a file system, had all its nodes shared the I/O.
// It is unknown where the CPUs show no stall, as when ranks spin in MPI.
func (s *examiner) costOfOneNodesIO(f *measure.FileSystem, nodes int) *float64 {
	stalls, _ := s.allStalls()
	for _, st := range stalls {
		if st.FileSystem == f && st.isOfIO() {
			return s.costOfJob(st.lost * (1 - 1/float64(nodes)))
		}
	}
	return nil
}

// costOfCalls takes the CPUs that were idle on some nodes to have been waiting for their many calls.
func (s *examiner) costOfCalls(f Finding) *float64 {
	cpus := calc.Filter(limited(s.Resource("cpu")), func(u *measure.Use) bool {
		_, named := slices.BinarySearch(f.Nodes, u.Node)
		return named
	})
	if len(cpus) == 0 {
		return nil
	}
	return s.costOn(cpus, s.unusedShare)
}

func (s *examiner) metadataHeavy(context.Context) (verdict, error) {
	// With more than this for each operation, the time goes to the data.
	const bytesPerOperation = 1 << 20
	var v verdict
	for _, f := range s.FileSystems {
		if !s.covers(f, f.Metadata) {
			continue
		}
		v.checked = true
		heavy := calc.Filter(f.Metadata, func(u *measure.Use) bool { return u.Mean() >= s.at.of(operationRate) })
		operations, calls := totalOf(f.Metadata), totalOf(f.Calls[quantity.Read])+totalOf(f.Calls[quantity.Write])
		bytes := totalOf(f.Bytes[quantity.Read]) + totalOf(f.Bytes[quantity.Write])
		if len(heavy) == 0 || operations < calls || bytes > bytesPerOperation*operations {
			continue
		}
		rate := calc.Sum(calc.Values(heavy, (*measure.Use).Mean))
		finding, who := s.ioFinding(f, "", heavy, evidence{"metadata_ops": operations, "metadata_ops_per_second": rate})
		v.add(finding.costing(s.costOfCalls(finding)).
			saying("%s opened, closed or looked up files on %s %s times a second. That was most of its use of the file system.", who, f.Name, units.FormatNumber(rate)).
			advising("Each of these is a request to a server that all users share. Keep files open, use fewer and larger ones, " +
				"or unpack many small files, such as a Python environment, on the node's own disk."))
	}
	return v, nil
}

func (s *examiner) smallIO(context.Context) (verdict, error) {
	var v verdict
	for _, f := range s.FileSystems {
		for _, d := range quantity.Directions() {
			if !s.covers(f, f.Calls[d]) || !s.covers(f, f.Bytes[d]) {
				continue
			}
			v.checked = true
			moved := byNode(f.BytesOfCalls[d])
			small := calc.Filter(f.Calls[d], func(u *measure.Use) bool {
				return u.Mean() >= s.at.of(operationRate) && moved[u.Node] != nil && moved[u.Node].Total < s.at.of(smallIOSize)*u.Total
			})
			calls := totalOf(small)
			if len(small) == 0 || 2*calls < totalOf(f.Calls[quantity.Read])+totalOf(f.Calls[quantity.Write]) {
				continue
			}
			size := calc.Sum(calc.Values(small, func(u *measure.Use) float64 { return moved[u.Node].Total })) / calls
			rate := calc.Sum(calc.Values(small, (*measure.Use).Mean))
			finding, who := s.ioFinding(f, f.Resource(d), small, evidence{"ops": calls, "ops_per_second": rate, "mean_size_bytes": size})
			v.add(finding.costing(s.costOfCalls(finding)).
				saying("%s made %s %ss a second on %s, of only %s on average.", who, units.FormatNumber(rate), d, f.Name, units.FormatAmount(size, units.Bytes)).
				advising("Gather data into pieces of 1 MiB or more, for %s calls in place of %s: use buffered or collective I/O, and do not flush after every line.",
					units.FormatNumber(max(1, math.Ceil(size*calls/(1<<20)))), units.FormatNumber(math.Round(calls))))
		}
	}
	return v, nil
}

// stall is the time in which the job's CPUs were well below their usual level while it used a file system.
type stall struct {
	*measure.FileSystem
	periods metric.Periods
	// seconds is for how long the job ran in them.
	seconds float64
	// usual and level are busy CPUs on a node, and lost a share of what the job would have computed.
	usual, level, lost float64
	// rate and otherRate are the job's bytes a second, in the stall and outside it. medianRate is that of the stall.
	rate, otherRate, medianRate float64
}

func (st *stall) period() metric.Period {
	return metric.Period{From: st.periods[0].From, To: st.periods[len(st.periods)-1].To}
}

// stalls returns those that cost enough to matter, and the file systems that could be judged.
func (s *examiner) stalls() (stalls []*stall, judged []*measure.FileSystem) {
	stalls, judged = s.allStalls()
	return calc.Filter(stalls, func(st *stall) bool { return st.lost >= s.at.of(ioLoss) }), judged
}

// isOfIO leaves out I/O that goes on at all times, or is a trickle, as that does not explain a dip. It goes by
// the median, so that one burst, such as the input that is read at the start, does not speak for the other dips.
func (st *stall) isOfIO() bool { return st.medianRate >= 2*st.otherRate && st.rate >= workingIO }

// mayCoincide reports whether a stall's I/O may only have fallen into the same readings as its dips, as when ranks
// sleep in a wait and then read the next step's input. That is ruled out if the I/O goes on through dips of
// several readings, or if some node spent a good part of the lost time in it.
func (s *examiner) mayCoincide(st *stall) bool {
	// A moment of I/O reaches two readings, and more where clocks differ. So it takes longer dips to overrule
	// a time that was measured: the rest of those goes to formatting, to the page cache or to a close.
	const blurred, long, leastShare = 2.5, 10, 0.25
	spell, reading := st.seconds/float64(len(st.periods)), s.Resource("cpu").Resolution
	for _, m := range s.Resources {
		if m.Name == st.Resource(quantity.Read) || m.Name == st.Resource(quantity.Write) {
			reading = max(reading, m.Resolution)
		}
	}
	waits := st.InCalls
	if !st.IsShared() {
		waits = s.waits
	}
	if !s.MostNodes(len(waits)) {
		return spell < blurred*reading
	}
	forMemory := byNode(s.pressures[memoryWait])
	shareOfTime := func(u *measure.Use) float64 {
		// A node that is short of memory waits for its disk too, whatever its files do.
		if other := forMemory[u.Node]; other != nil && !st.IsShared() {
			return u.Mean() - other.Mean()
		}
		// Lustre adds up the time of all threads, of which there were at least as many as at the peak.
		return u.Mean() / max(1, u.Peak)
	}
	// All nodes may wait for one that writes for them.
	longest := slices.Max(calc.Values(waits, shareOfTime))
	return spell < max(long*reading, blurred*s.Seconds()/measure.TraceSlices) && longest < leastShare*st.lost
}

// repeats reports whether a stall that seems to be on local disks is another one over again. The
// kernel's count of a job's I/O includes what it moves on some network file systems, such as BeeGFS.
func (st *stall) repeats(other *stall) bool {
	if st.IsShared() || !other.IsShared() {
		return false
	}
	var both, all metric.Time
	for _, p := range st.periods {
		both += other.periods.Overlap(p.From, p.To)
		all += p.To - p.From
	}
	return 2*both > all && 2*other.rate > st.rate
}

// findStalls is for allStalls, which calls it once.
func (s *examiner) findStalls() (stalls []*stall, judged []*measure.FileSystem) {
	cpus := s.Resource("cpu")
	if !s.MostNodes(len(cpus.Uses)) || !s.resolves(cpus, measure.Slices/2) {
		return nil, nil
	}
	var busy *measure.Timeline
	for _, f := range s.FileSystems {
		if !s.covers(f, f.Bytes[quantity.Read]) && !s.covers(f, f.Bytes[quantity.Write]) {
			continue
		}
		judged = append(judged, f)
		if busy == nil {
			busy = s.TraceOf(cpus.Tracks)
		}
		st := stallOn(f, busy)
		if st == nil {
			continue
		}
		st.seconds = calc.Sum(calc.Values(st.periods, s.RunningSeconds))
		if !s.mayCoincide(st) {
			stalls = append(stalls, st)
		}
	}
	return stalls, judged
}

func stallOn(f *measure.FileSystem, busy *measure.Timeline) *stall {
	// A dip is a quarter below the usual level. I/O below a hundredth of its peak is background.
	const dip, background, usualQuantile = 0.75, 0.01, 0.9
	// One array serves the levels and then the rates, as this runs for every job.
	var scratch [measure.TraceSlices]float64
	levels, highestRate := scratch[:0], 0.0
	for i := range measure.TraceSlices {
		if level, ok := busy.Mean(i); ok {
			levels = append(levels, level)
			if rate := f.Trace.Sum(i); rate > highestRate {
				highestRate = rate
			}
		}
	}
	known := float64(len(levels))
	if known == 0 || highestRate == 0 {
		return nil
	}
	st, least := &stall{FileSystem: f, usual: calc.SelectQuantile(levels, usualQuantile)}, background*highestRate
	stalledRates := scratch[:0]
	for i := range measure.TraceSlices {
		level, ok := busy.Mean(i)
		if !ok {
			continue
		}
		if rate := f.Trace.Sum(i); level < dip*st.usual && rate > least {
			stalledRates = append(stalledRates, rate)
			slice := busy.Slice(i)
			st.periods = st.periods.Extend(slice.From, slice.To)
			st.level += level
		} else {
			st.otherRate += rate
		}
	}
	n := float64(len(stalledRates))
	if n == 0 || st.usual < workingCPUs {
		return nil
	}
	st.level, st.otherRate = st.level/n, st.otherRate/(known-n)
	st.rate = calc.Mean(stalledRates)
	st.medianRate = calc.SelectQuantile(stalledRates, 0.5)
	st.lost = (1 - st.level/st.usual) * n / known
	return st
}

func (s *examiner) ioStall(context.Context) (verdict, error) {
	stalls, judged := s.stalls()
	v := verdict{checked: len(judged) > 0}
	stalls = calc.Filter(stalls, (*stall).isOfIO)
	for _, st := range stalls {
		if slices.ContainsFunc(stalls, st.repeats) {
			continue
		}
		v.add(newFinding("cpu", nodesOf(s.Resource("cpu").Uses), st.period(), evidence{
			"stalled_seconds": st.seconds, "lost_pct": 100 * st.lost, "usual_cpus": st.usual, "stalled_cpus": st.level, "io_bytes_per_second": st.rate,
		}).costing(s.costOfJob(st.lost)).saying("For %s, in %s, the job moved %s on %s while its busy CPUs fell from %s to %s a node. That cost %s of its computing time.",
			units.FormatSeconds(st.seconds), words.Count(len(st.periods), "spell"), units.FormatAmount(st.rate, units.BytesPerSecond), st.Name,
			units.FormatNumber(st.usual), units.FormatNumber(st.level), units.FormatShare(st.lost)).
			advising("Write less or less often, or let I/O overlap with computing. That could save up to %s of its %s.",
				units.FormatSeconds(st.lost*s.Seconds()), units.FormatSeconds(s.Seconds())))
	}
	s.addDiskWait(&v)
	return v, nil
}
