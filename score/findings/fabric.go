package findings

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/topology"
	"strobe/score/internal/calc"
	"strobe/score/internal/congestion"
)

// fabricContention reads beyond the job's waits only where those are high.
func (s *examiner) fabricContention(ctx context.Context) (verdict, error) {
	// A phase is not the same time on all nodes, so there is no one load to lay beside it.
	if s.Phase != nil {
		return verdict{}, nil
	}
	waits, err := congestion.ReadWaits(ctx, s.Job)
	if err != nil || waits == nil {
		return verdict{}, err
	}
	if !waits.AreHigh() {
		return verdict{checked: !waits.Stopped}, nil
	}
	switches, err := s.readTopology(ctx)
	if err != nil {
		return verdict{}, err
	}
	if !slices.ContainsFunc(s.Nodes, func(node string) bool { return switches.Leaf(node) != "" }) {
		return cannotTellOfFabric(waits, "it is not known which switches the job's nodes are on",
			"The site's staff can give the root Slurm's topology.conf, as file under [topology], or list the switches under [http.groups.switch]."), nil
	}
	tenants, err := s.otherTenants(ctx)
	if err != nil {
		return verdict{}, err
	}
	result, err := waits.Relate(ctx, switches, tenants, s.at.of(fabricWaitRatio))
	switch {
	case err != nil:
		return verdict{}, err
	case len(result.Spells) > 0:
		return verdict{checked: true, findings: []Finding{s.describeCongestion(result.Spells)}}, nil
	case waits.Stopped:
		return cannotTellOfFabric(waits, "their counters of waits then stopped at their highest value, or were no longer read",
			"The site's staff can reset the counters before each job, with perfquery -R."), nil
	case result.TooFewReadings:
		return cannotTellOfFabric(waits, "there are too few readings to lay them beside the traffic of other jobs",
			"That takes 30 readings of the fabric's counters in which the job sends, so a longer run or a shorter interval would help."), nil
	case result.AlwaysLoaded:
		return cannotTellOfFabric(waits, "other jobs loaded its switches all the time, so their part cannot be told from the job's own",
			"Compare with a run that has its switches to itself, or lies on fewer of them (sbatch --switches)."), nil
	}
	return verdict{checked: true}, nil
}

func cannotTellOfFabric(waits *congestion.Waits, reason, remedy string) verdict {
	return verdict{unjudged: &Unjudged{Reason: "The ports of " + words.Nodes(waits.Nodes()) + " waited to send, but " + reason + ".", Remedy: remedy}}
}

// readTopology prefers the store's, so that all of its readers agree.
func (s *examiner) readTopology(ctx context.Context) (topology.Map, error) {
	if topology.IsStored(s.Source) || s.Config.Topology == nil {
		return topology.Read(ctx, s.Source, s.Part.Start+(s.Part.End-s.Part.Start)/2)
	}
	known := map[string]bool{}
	for _, fabric := range quantity.Fabrics() {
		ports, err := quantity.Instances(ctx, s.Source, fabric.Sent().Set, nil, s.Part.Start, s.Part.End)
		if err != nil {
			return nil, err
		}
		for node := range ports {
			known[node] = true
		}
	}
	return s.Config.Topology.Map(slices.Collect(maps.Keys(known))), nil
}

// describeCongestion gives the figures of the worst spell, which comes first. It names no switch
// and no job in words, as those are for staff.
func (s *examiner) describeCongestion(spells []congestion.Spell) Finding {
	var nodes, jobs []string
	var period metric.Period
	for _, spell := range spells {
		nodes, period = append(nodes, spell.Nodes...), period.Widen(spell.Period)
		jobs = append(jobs, calc.Filter(spell.Jobs, func(job string) bool { return !slices.Contains(jobs, job) })...)
	}
	worst := spells[0]
	slices.Sort(nodes)
	f := newFinding("network_tx", slices.Compact(nodes), period, evidence{
		"loaded_seconds": worst.Seconds, "wait_ratio": worst.WaitRatio, "correlation_ratio": worst.Correlation,
		"others_bytes_per_second": worst.OthersLoaded, "others_usual_bytes_per_second": worst.OthersQuiet,
		"own_bytes_per_second": worst.OwnLoaded, "own_usual_bytes_per_second": worst.OwnQuiet,
	})
	rate := func(bytes float64) string { return units.FormatAmount(bytes, units.BytesPerSecond) }
	const mostTold = 100
	longer := "over 100"
	if worst.WaitRatio < mostTold {
		longer = strconv.FormatFloat(worst.WaitRatio, 'f', 1, 64)
	}
	f = f.saying("For %s, other jobs moved %s through a switch that this job uses, against %s at other times. The ports of %s then waited %s times as long for each byte, and sent %s, against %s.",
		units.FormatSeconds(worst.Seconds), rate(worst.OthersLoaded), rate(worst.OthersQuiet), words.Nodes(worst.Nodes), longer, rate(worst.OwnLoaded), rate(worst.OwnQuiet)).
		advising("The delay may not be the job's own doing, so do not take this run as a benchmark. Ask for nodes on fewer switches (sbatch --switches). If it recurs, tell the site's staff, who can see which jobs those were.")
	// A job sends the same for each step, so what it sent less is progress that it lost.
	const leastFall = 0.05
	if fall := 1 - worst.OwnLoaded/worst.OwnQuiet; fall >= leastFall {
		f = f.costing(s.costOfJob(fall * worst.Seconds / s.Seconds()))
	}
	f.OtherJobs = jobs[:min(MostOtherJobs, len(jobs))]
	return f
}
