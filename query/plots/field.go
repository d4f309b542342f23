package plots

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query"
)

// field is a quantity on a grid, for each of some members: nodes or ranks.
type field struct {
	grid
	tracks map[string]*track
	// noLows leaves the tracks' low nil.
	noLows bool
	// reduced means that some values came from reductions, whose windows hide the extremes.
	reduced bool
	// instances has some of those that were read.
	instances []string
}

// track is one member's values in each column.
type track struct {
	mean, low, high, weight []query.Number
	// capacity is the highest that it had, or 0 if that is unknown.
	capacity float64
	// sum over time is the mean of the whole period.
	sum, time float64
}

func (f *field) newTrack() *track {
	t := &track{mean: unknowns(f.Columns), high: unknowns(f.Columns), weight: make([]query.Number, f.Columns)}
	if !f.noLows {
		t.low = unknowns(f.Columns)
	}
	return t
}

func (f *field) members() []string {
	return slices.SortedFunc(maps.Keys(f.tracks), hostlist.Compare)
}

func (f *field) noteInstance(name string) {
	if len(f.instances) < maxInstances && !slices.Contains(f.instances, name) {
		f.instances = append(f.instances, name)
	}
}

// absorb takes the tracks of other members, and reports whether their grid allowed that.
func (f *field) absorb(other *field) bool {
	if f.step == 0 {
		f.grid = other.grid
	} else if other.step != 0 && other.step != f.step {
		return false
	}
	f.noteInterval(other.IntervalSeconds)
	f.reduced = f.reduced || other.reduced
	maps.Copy(f.tracks, other.tracks)
	for _, name := range other.instances {
		f.noteInstance(name)
	}
	return true
}

// paint adds a member's points, and reports whether any lies in the period. It leaves
// out those that lie mostly outside the bounds, such as another job's.
func (f *field) paint(member string, points []quantity.Point, bounds query.Period) (painted bool) {
	t := f.tracks[member]
	for i := range points {
		p := &points[i]
		// After a gap a rate is the mean across it, but the point still covers only its own interval.
		interval := cmp.Or(p.Interval, f.step)
		start := p.Tick - interval
		if i > 0 && p.Tick-points[i-1].Tick <= interval*3/2 {
			start = points[i-1].Tick
		}
		from, to := max(start, f.period.From)-f.From, min(p.Tick, f.period.To)-f.From
		overlap := min(p.Tick, bounds.To) - max(start, bounds.From)
		if !p.Known || from >= to || 2*overlap < min(p.Tick-start, bounds.To-bounds.From) {
			continue
		}
		if t == nil {
			t = f.newTrack()
			f.tracks[member] = t
		}
		painted = true
		t.capacity = max(t.capacity, p.Capacity)
		length := to - from
		if p.From > 0 {
			// As in a score, a rate counts for all the time that it is the mean of.
			length = max(1, min(p.At, f.period.To)-max(p.From, f.period.From))
		}
		t.sum += p.Value * float64(length)
		t.time += float64(length)
		low, high := query.Number(p.Low), query.Number(p.High)
		if p.Averaged {
			low, high = unknown(), unknown()
		}
		for column := from / f.step; from < to; column++ {
			next := min(to, (column+1)*f.step)
			t.add(int(column), query.Number(next-from)*query.Number(1-p.Absent), query.Number(p.Value), low, high)
			from = next
		}
	}
	return painted
}

func (f *field) noteInterval(length float64) {
	if length > 0 {
		f.IntervalSeconds = min(cmp.Or(f.IntervalSeconds, length), length)
	}
}

func (t *track) add(column int, weight, mean, low, high query.Number) {
	t.weight[column] += weight
	isFirst := t.weight[column] == weight
	if isFirst {
		t.mean[column], t.high[column] = mean, high
	} else {
		t.mean[column] += (mean - t.mean[column]) * (weight / t.weight[column])
		t.high[column] = max(t.high[column], high)
	}
	switch {
	case t.low == nil:
	case isFirst:
		t.low[column] = low
	default:
		t.low[column] = min(t.low[column], low)
	}
}

// measured returns, for each column, the longest time that any member has values for.
func (f *field) measured() []query.Number {
	longest := make([]query.Number, f.Columns)
	for _, t := range f.tracks {
		for column, weight := range t.weight {
			if weight > longest[column] {
				longest[column] = weight
			}
		}
	}
	return longest
}

// summarize describes the tracks' readings. If an extreme of one column is unknown, so is that of all.
func summarize(tracks ...*track) query.Statistics {
	s := query.Statistics{Least: query.Number(math.Inf(1)), Highest: query.Number(math.Inf(-1))}
	var sum, time float64
	for _, t := range tracks {
		sum += t.sum
		time += t.time
		for column, weight := range t.weight {
			if weight > 0 {
				s.Least, s.Highest = min(s.Least, t.low[column]), max(s.Highest, t.high[column])
			}
		}
	}
	s.Mean = query.Number(sum / time)
	return s
}

// trackOf makes a track of one reading in each column.
func trackOf(values, weights []query.Number) *track {
	t := &track{mean: values, low: values, high: values, weight: weights}
	for column, weight := range weights {
		if weight > 0 {
			t.sum += float64(values[column]) * float64(weight)
			t.time += float64(weight)
		}
	}
	return t
}

// average returns the mean of the values that are known.
func average(values []query.Number) query.Number {
	var sum, count float64
	for _, value := range values {
		if value.Known() {
			sum, count = sum+float64(value), count+1
		}
	}
	return query.Number(sum / count)
}

// grid also has its step in microseconds.
type grid struct {
	query.Grid
	step metric.Time
	// period is what was asked for. The first and the last column may reach beyond it, and hold nothing from there.
	period query.Period
}

// roundStep returns the shortest round step that gives at most about the given
// number of columns. Round steps are multiples of the store's roll-ups, so that no
// window straddles two columns, and a live picture does not flicker.
func roundStep(p query.Period, columns int) metric.Time {
	const ms, s, m, h = 1e3, 1e6, 60e6, 3600e6
	wanted := (p.To - p.From) / metric.Time(max(1, columns))
	for _, step := range [...]metric.Time{
		1 * ms, 2 * ms, 5 * ms, 10 * ms, 20 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, 1 * s, 2 * s, 3 * s, 5 * s, 10 * s, 15 * s, 20 * s, 30 * s,
		1 * m, 2 * m, 3 * m, 5 * m, 10 * m, 20 * m, 30 * m, 1 * h, 2 * h, 3 * h, 6 * h, 12 * h,
	} {
		if step >= wanted {
			return step
		}
	}
	return roundUp(wanted, 24*h)
}

func roundUp(t, unit metric.Time) metric.Time { return (t + unit - 1) / unit * unit }

func newGrid(p query.Period, step metric.Time) grid {
	from := p.From / step * step
	return grid{query.Grid{From: from, StepSeconds: seconds(step), Columns: int(roundUp(p.To-from, step) / step)}, step, p}
}

func seconds(t metric.Time) float64 { return float64(t) / 1e6 }

func unknown() query.Number { return query.Number(math.Float32frombits(0x7fc00000)) }

func unknowns(n int) []query.Number { return slices.Repeat([]query.Number{unknown()}, n) }
