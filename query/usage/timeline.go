package usage

import (
	"cmp"
	"slices"
	"sort"

	"strobe/metric"
)

// timeline is a node's time in service within a month, without gaps and in order. Its memory serves one month after another.
type timeline struct {
	// holdings are what the segments are made from.
	holdings []holding
	segments []segment
	// parts holds those of the segments.
	parts []part
	// measured is empty until the node has a reading, and then has an element for each segment.
	measured []measurements
	// hasGPUs means that the node has reported on some.
	hasGPUs bool
}

// segment is a time within one day in which the same jobs were running on a node, or none.
type segment struct {
	metric.Period
	day *day
	// allocated is the share of the time in which at least one of them was billed.
	allocated float64
	// cpus and gpus are the sums of the holdings' that are known.
	cpus, gpus         float64
	lacksCPUs, hasGPUs bool
	// parts divide it among the jobs' partitions, and add up to 1.
	parts []part
	// measurements may be changed only after makeRoomForReadings.
	*measurements
}

// measurements is what a node's rows say of a segment.
type measurements struct {
	busyCPUs, busyGPUs, power integral
	// nextPower is from the next meter, where a controller has left gaps in power.
	nextPower integral
	// gpuCount is how many GPUs busyGPUs is of.
	gpuCount int
}

// unmeasured stands for those of all nodes that have no reading.
var unmeasured measurements

type part struct {
	partition string
	share     float64
}

// integral is a quantity times the hours for which it held, inside jobs and outside them, and the hours that were measured.
type integral struct{ inside, outside, hours float64 }

// divide makes the month's segments from its holdings.
func (t *timeline) divide(service metric.Period, days []day) {
	const usual = 256
	holdings := t.holdings
	edges := append(make([]metric.Time, 0, usual), service.From, service.To)
	for i := range days {
		edges = append(edges, min(max(days[i].From, service.From), service.To))
	}
	for i := range holdings {
		edges = append(edges, holdings[i].From, holdings[i].To)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	slices.SortStableFunc(holdings, func(a, b holding) int { return cmp.Compare(a.From, b.From) })

	*t = timeline{holdings: holdings, segments: slices.Grow(t.segments[:0], len(edges)-1), parts: t.parts[:0], measured: t.measured[:0]}
	var running []holding
	for i, from := range edges[:len(edges)-1] {
		for days[0].To <= from {
			days = days[1:]
		}
		running = slices.DeleteFunc(running, func(h holding) bool { return h.To <= from })
		for len(holdings) > 0 && holdings[0].From <= from {
			running = append(running, holdings[0])
			holdings = holdings[1:]
		}
		t.addSegment(metric.Period{From: from, To: edges[i+1]}, &days[0], running)
	}
}

func (t *timeline) makeRoomForReadings() {
	if len(t.measured) > 0 {
		return
	}
	t.measured = append(t.measured, make([]measurements, len(t.segments))...)
	for i := range t.segments {
		t.segments[i].measurements = &t.measured[i]
	}
}

func (t *timeline) addSegment(period metric.Period, today *day, running []holding) {
	t.segments = append(t.segments, segment{Period: period, day: today, measurements: &unmeasured})
	s, firstPart := &t.segments[len(t.segments)-1], len(t.parts)
	for _, h := range running {
		s.allocated = min(1, s.allocated+h.share)
		s.cpus += max(0, h.cpus)
		s.gpus += max(0, h.gpus)
		s.lacksCPUs = s.lacksCPUs || h.cpus < 0
		s.hasGPUs = s.hasGPUs || h.gpus >= 0
	}
	for _, h := range running {
		share := 1 / float64(len(running))
		if !s.lacksCPUs && s.cpus > 0 {
			share = h.cpus / s.cpus
		}
		if i := slices.IndexFunc(s.parts, func(p part) bool { return p.partition == h.partition }); i >= 0 {
			s.parts[i].share += share
		} else {
			t.parts = append(t.parts, part{h.partition, share})
			s.parts = t.parts[firstPart:]
		}
	}
}

// during returns the segments that overlap a period.
func (t *timeline) during(p metric.Period) []segment {
	first := sort.Search(len(t.segments), func(i int) bool { return t.segments[i].To > p.From })
	last := first
	for last < len(t.segments) && t.segments[last].From < p.To {
		last++
	}
	return t.segments[first:last]
}

// mainPartition returns the one whose jobs had most of the node, or "" if there were none.
func (t *timeline) mainPartition() (main string) {
	hours := map[string]float64{}
	for i := range t.segments {
		s := &t.segments[i]
		for _, p := range s.parts {
			hours[p.partition] += p.share * s.allocated * hoursOf(s.To-s.From)
		}
	}
	for partition := range hours {
		if cmp.Or(cmp.Compare(hours[partition], hours[main]), cmp.Compare(main, partition)) > 0 {
			main = partition
		}
	}
	return main
}

// reading is a quantity's mean over a period.
type reading struct {
	metric.Period
	value float64
}

// allocatedShare returns the part of a reading that lay in jobs, of what lies on the timeline.
func allocatedShare(segments []segment, r *reading) (share float64) {
	var whole float64
	for i := range segments {
		overlap := float64(segments[i].Overlap(r.From, r.To))
		share += overlap * segments[i].allocated
		whole += overlap
	}
	return share / whole
}

// idleLevel returns the mean of those readings in which no job ran, if there are any.
func (t *timeline) idleLevel(readings []reading) (level float64, known bool) {
	var total, length float64
	for i := range readings {
		r := &readings[i]
		segments := t.during(r.Period)
		// What a reading has beyond the timeline may have been a job's.
		isWithin := len(segments) > 0 && segments[0].From <= r.From && r.To <= segments[len(segments)-1].To
		if isWithin && allocatedShare(segments, r) == 0 {
			total += r.value * float64(r.To-r.From)
			length += float64(r.To - r.From)
		}
	}
	return total / length, length > 0
}

// spread adds a reading to the segments. Where a job began or ended within it, the time outside
// the job is put at the node's idle level, and the job gets the rest. So an hour at a mean of 300 W,
// half of it in a job, on a node that idles at 100 W, gives the job 250 Wh and not 150.
func (t *timeline) spread(r *reading, idle float64, into func(*segment) *integral) {
	segments := t.during(r.Period)
	if len(segments) == 0 {
		return
	}
	inside, outside := r.value, r.value
	if share := allocatedShare(segments, r); share > 0 && idle < r.value {
		outside = idle
		inside = (r.value - (1-share)*idle) / share
	}
	for i := range segments {
		s := &segments[i]
		hours := hoursOf(s.Overlap(r.From, r.To))
		sum := into(s)
		sum.inside += inside * s.allocated * hours
		sum.outside += outside * (1 - s.allocated) * hours
		sum.hours += hours
	}
}
