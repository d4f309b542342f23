package plots

import (
	"cmp"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/query"
)

// field is a quantity on a grid, for each of some members: nodes or ranks.
type field struct {
	grid
	tracks map[string]*track
	// instances has some of those that were read.
	instances []string
}

// track is one member's values in each column.
type track struct{ mean, low, high, weight []query.Number }

func newTrack(columns int) *track {
	all := unknowns(4 * columns)
	t := &track{all[:columns], all[columns : 2*columns], all[2*columns : 3*columns], all[3*columns:]}
	clear(t.weight)
	return t
}

func (f *field) members() []string {
	return slices.SortedFunc(maps.Keys(f.tracks), compareNames)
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
	if other.IntervalSeconds > 0 {
		f.IntervalSeconds = min(cmp.Or(f.IntervalSeconds, other.IntervalSeconds), other.IntervalSeconds)
	}
	maps.Copy(f.tracks, other.tracks)
	for _, name := range other.instances {
		f.noteInstance(name)
	}
	return true
}

// binner fills a field from series that come in the order of a scan.
type binner struct {
	*field
	// bounds leaves out points that lie mostly outside them, such as another job's.
	bounds    query.Period
	intensive bool

	streams map[[2]string]*stream
	// pending has the points of the current node and day, which may lack instances yet.
	pending       map[string][]point
	node          string
	day           metric.Time
	points, spare []point
	free          [][]point
}

func newBinner(f *field, bounds query.Period, intensive bool) *binner {
	return &binner{field: f, bounds: bounds, intensive: intensive, streams: map[[2]string]*stream{}, pending: map[string][]point{}}
}

func (b *binner) stream(s *metric.Series) *stream {
	key := [2]string{s.Node, s.Instance}
	if b.streams[key] == nil {
		b.streams[key] = &stream{}
	}
	return b.streams[key]
}

// add takes the sum of the terms, which follow the columns of s from first on.
func (b *binner) add(member string, s *metric.Series, first int, terms []term, interval metric.Time) {
	const day = 24 * 3600e6
	if s.Node != b.node || s.Times[0]/day != b.day {
		b.flush()
		b.node, b.day = s.Node, s.Times[0]/day
	}
	if interval == 0 {
		interval = b.step
	} else if b.IntervalSeconds == 0 || seconds(interval) < b.IntervalSeconds {
		b.IntervalSeconds = seconds(interval)
	}
	b.points = b.stream(s).evaluate(b.points, s, first, terms, interval)
	sum, begun := b.pending[member]
	if n := len(b.free); !begun && n > 0 {
		sum, b.free = b.free[n-1][:0], b.free[:n-1]
	}
	b.pending[member], b.spare = merge(sum, b.points, b.spare)
}

// flush must be called after the last series.
func (b *binner) flush() {
	for member, points := range b.pending {
		b.paint(member, points)
		b.free = append(b.free, points)
	}
	clear(b.pending)
}

func (b *binner) paint(member string, points []point) {
	t, end := b.tracks[member], metric.Time(b.Columns)*b.step
	for i := range points {
		p := &points[i]
		from, to := max(p.from-b.From, 0), min(p.to-b.From, end)
		if from >= to || !b.covers(p) {
			continue
		}
		if t == nil {
			t = newTrack(b.Columns)
			b.tracks[member] = t
		}
		share := 1.0
		if b.intensive {
			share /= p.parts
		}
		mean, low, high := query.Number(p.mean*share), query.Number((p.mean-p.below)*share), query.Number((p.mean+p.above)*share)
		for column := from / b.step; from < to; column++ {
			next := min(to, (column+1)*b.step)
			t.add(int(column), query.Number(next-from), mean, low, high)
			from = next
		}
	}
}

// covers reports whether half of p lies within the bounds, or half of them within p.
func (b *binner) covers(p *point) bool {
	overlap := min(p.to, b.bounds.To) - max(p.from, b.bounds.From)
	return 2*overlap >= min(p.to-p.from, b.bounds.To-b.bounds.From)
}

func (t *track) add(column int, weight, mean, low, high query.Number) {
	t.weight[column] += weight
	if t.weight[column] == weight {
		t.mean[column], t.low[column], t.high[column] = mean, low, high
		return
	}
	t.mean[column] += (mean - t.mean[column]) * (weight / t.weight[column])
	t.low[column], t.high[column] = min(t.low[column], low), max(t.high[column], high)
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
