package rollup

import (
	"errors"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/merge"
)

var errStopped = errors.New("the caller wants no more rows")

func (l *Layout) through(source merge.Source, window time.Duration, add func(*Folder, *metric.Series) error) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		f := l.NewFolder(func(s *metric.Series) error {
			if !yield(s, nil) {
				return errStopped
			}
			return nil
		}, window)
		for s, err := range source {
			if err != nil {
				yield(nil, err)
				return
			} else if add(f, s) != nil {
				return
			}
		}
		_ = f.Close() // it fails only if the caller has stopped
	}
}

// Fold returns the partial rows for raw ones.
func (l *Layout) Fold(raw merge.Source, window time.Duration) merge.Source {
	return l.through(raw, window, (*Folder).AddRaw)
}

// Combine returns one partial row for each window of some that have been merged.
func (l *Layout) Combine(partial merge.Source, window time.Duration) merge.Source {
	return l.through(partial, window, (*Folder).AddPartial)
}

// Finish returns merged partial rows as a query gives them. Those before from
// serve only for the rate that leads into the next.
func (l *Layout) Finish(partial merge.Source, window time.Duration, from metric.Time) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		var whole, part metric.Series
		previous := make([]cell, len(l.fields))
		for s, err := range l.Combine(partial, window) {
			if err != nil {
				yield(nil, err)
				return
			}
			if s.Instance != whole.Instance || s.Node != whole.Node {
				clear(previous)
			}
			whole = metric.Series{
				Schema: l.whole, Node: s.Node, Instance: s.Instance, Interval: window, Times: s.Times, Offsets: s.Offsets, Jobs: s.Jobs,
				RolledUp: true, Columns: whole.Columns[:0], Lows: whole.Lows[:0], Highs: whole.Highs[:0],
			}
			for i := range l.fields {
				whole.Columns = append(whole.Columns, s.Columns[l.fields[i].at])
				if l.extremes {
					lows, highs := l.extremesOf(&l.fields[i], s, &previous[i])
					if l.noLows {
						clear(lows.Known)
					}
					whole.Lows, whole.Highs = append(whole.Lows, lows), append(whole.Highs, highs)
				}
			}
			if first, _ := slices.BinarySearch(s.Times, from); first < s.Len() && !yield(whole.SliceInto(&part, first, s.Len()), nil) {
				return
			}
		}
	}
}

// extremesOf adds, for a counter, the rate from each window's last reading to
// the next one's first. That is not stored, as late data may come between them.
func (l *Layout) extremesOf(f *field, s *metric.Series, previous *cell) (lows, highs metric.Vector) {
	if f.role == text {
		lows.Reset(s.Len())
		return lows, lows
	}
	lows, highs = s.Columns[f.at+lowColumn], s.Columns[f.at+highColumn]
	if f.role != counter {
		return lows, highs
	}
	columns := s.Columns[f.at:]
	lasts, lastAts, firsts, firstAts := &columns[valueColumn], &columns[weightColumn], columns[firstColumn].Bits, columns[firstAtColumn].Bits
	for row, end := range s.Times {
		if !lasts.Known[row] {
			continue
		}
		if rate, ok := f.rate(previous.last, previous.lastAt, firsts[row], end+metric.Time(firstAts[row])); ok && previous.count > 0 {
			if !l.noLows && (!lows.Known[row] || rate < math.Float64frombits(lows.Bits[row])) {
				lows.SetUint(row, math.Float64bits(rate))
			}
			if !highs.Known[row] || rate > math.Float64frombits(highs.Bits[row]) {
				highs.SetUint(row, math.Float64bits(rate))
			}
		}
		previous.count, previous.last, previous.lastAt = 1, lasts.Bits[row], s.At(row)
		if lastAts.Known[row] {
			previous.lastAt = end + metric.Time(lastAts.Bits[row])
		}
	}
	return lows, highs
}
