package score

import (
	"context"
	"math"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/score/internal/measure"
)

const tellStaff = "This is not the program's doing. Tell the site's staff, and leave the node out meanwhile (--exclude)."

func (s *scorer) slowNode(ctx context.Context) (verdict, error) {
	var v verdict
	for _, look := range []func(context.Context, *verdict) error{s.throttledCPUs, s.throttledGPUs, s.faultyLinks} {
		if err := look(ctx, &v); err != nil {
			return v, err
		}
	}
	s.slowLinks(&v)
	return v, nil
}

func (s *scorer) throttledCPUs(ctx context.Context, v *verdict) error {
	cores := counterOf("cpufreq", msPerSecond, "throttle_ms")
	cores.Combine, cores.Part = measure.Mean, s.cut
	sockets := cores
	cores.Match = s.matchOwnCPUs()
	sockets.Match = func(_, instance string) bool { return strings.HasPrefix(instance, "socket") }
	each, err := measure.ReadEach(ctx, s.src, s.job, s.nodes, cores, sockets)
	var tracks []*track
	for _, read := range each {
		for _, t := range read {
			tracks = append(tracks, &track{Track: t})
		}
	}
	s.addThrottled(v, s.uses(tracks, nil), "cpu", "The CPUs of %s were slowed down because they were too hot, for up to %s of the time.")
	return err
}

func (s *scorer) throttledGPUs(ctx context.Context, v *verdict) error {
	tracks, err := s.readFirst(ctx, s.nodes, s.nvidia.slowdown())
	s.addThrottled(v, s.uses(s.nvidia.markOwn(tracks), nil), "gpu", "The GPUs of %s were slowed down by heat or a power fault, for up to %s of their time.")
	return err
}

func (s *scorer) addThrottled(v *verdict, uses []*use, resource, message string) {
	v.checked = v.checked || len(uses) > 0
	if slow := filter(uses, func(u *use) bool { return !u.unused && u.mean() >= s.at[throttledTime] }); len(slow) > 0 {
		worst := min(1, greatest(slow, (*use).mean).mean())
		v.add(findingWhileActive(resource, slow, evidence{"throttled_pct": 100 * worst}).saying(message, nameUses(slow), units.FormatShare(worst)).advising(tellStaff))
	}
}

func (s *scorer) faultyLinks(ctx context.Context, v *verdict) error {
	for _, f := range fabrics() {
		for _, fault := range []struct {
			columns       []string
			least         float64
			key, sentence string
		}{
			{f.errorColumns, s.at[fabricErrors], "link_errors", "The network link of %s damaged data, which had to be sent again: %s on port %s of %s."},
			{f.outageColumns, 1, "link_outages", "The network link of %s went down or had to retrain: %s on port %s of %s."},
		} {
			tracks, err := s.readEach(ctx, s.nodes, f.faults(fault.columns))
			if err != nil {
				return err
			}
			uses := s.uses(tracks, nil)
			v.checked = v.checked || len(uses) > 0
			total := func(u *use) float64 { return math.Floor(u.total + 1e-6) }
			if faulty := filter(uses, func(u *use) bool { return !u.unused && total(u) >= fault.least }); len(faulty) > 0 {
				worst := greatest(faulty, total)
				v.add(findingWhileActive("network_rx", faulty, evidence{fault.key: total(worst)}).
					saying(fault.sentence, nameUses(faulty), words.Count(int(total(worst)), "time"), worst.instance, worst.node).advising(tellStaff))
			}
		}
	}
	return nil
}

// slowLinks compares each port with the same one on the job's other nodes.
func (s *scorer) slowLinks(v *verdict) {
	for _, m := range s.measured {
		uses := m.limited()
		if m.name != "network_rx" || len(uses) < 2 {
			continue
		}
		v.checked = true
		rate := func(u *use) float64 { return u.limit }
		usual := median(valuesOf(uses, rate))
		// A link that loses lanes or a generation of speed loses more than this.
		const degraded = 0.8
		if slow := filter(uses, func(u *use) bool { return !u.unused && u.limit < degraded*usual }); len(slow) > 0 {
			v.add(findingOn(m.name, slow, evidence{"link_bytes_per_second": slow[0].limit, "usual_link_bytes_per_second": usual}).
				saying("Port %s of %s ran at %s, against %s on the job's other nodes.",
					m.instance, nameUses(slow), units.FormatAmount(slow[0].limit, m.unit), units.FormatAmount(usual, m.unit)).advising(tellStaff))
		}
	}
}
