package blackboard

import (
	"hash/crc32"
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"strobe/client/shm"
	"strobe/metric"
)

// set is one table's place on the board. Its shape never changes.
type set struct {
	schema    *metric.Schema
	instances []string
	// columns are the schema's metrics that are numbers.
	columns []column
	// trackers has one for each row and column.
	trackers []metric.CounterTracker
	// words are in the file, or on the heap until a file has room for them.
	words   []atomic.Uint64
	scratch []uint64
}

// column is what a tick needs of a metric, in a fraction of the cache lines.
type column struct {
	index     int32
	typ       metric.Type
	isCounter bool
}

// newSet lays a table out. Instances that the set had before keep their rates.
func newSet(t *metric.Table, before *set) *set {
	s := &set{schema: t.Schema}
	for i, m := range t.Schema.Metrics {
		if m.Type != metric.Text {
			s.columns = append(s.columns, column{int32(i), m.Type, m.Kind == metric.Counter})
		}
	}
	earlier := map[string][]metric.CounterTracker{}
	if before != nil && slices.Equal(before.schema.Metrics, t.Schema.Metrics) {
		for i, instance := range before.instances {
			earlier[instance] = before.trackersOf(i)
		}
	}
	s.trackers = make([]metric.CounterTracker, len(t.Rows)*len(s.columns))
	for i := range t.Rows {
		s.instances = append(s.instances, t.Rows[i].Instance)
		for j, column := range s.columns {
			s.trackersOf(i)[j].Slack = t.Schema.Metrics[column.index].Slack
		}
		copy(s.trackersOf(i), earlier[t.Rows[i].Instance])
	}
	s.words = make([]atomic.Uint64, len(t.Rows)*s.rowWords())
	s.scratch = make([]uint64, s.rowWords()/2)
	return s
}

func (s *set) rowWords() int { return shm.RowWords(len(s.columns)) }

func (s *set) trackersOf(row int) []metric.CounterTracker {
	return s.trackers[row*len(s.columns):][:len(s.columns)]
}

func (s *set) fits(t *metric.Table) bool {
	return s != nil && s.schema == t.Schema &&
		slices.EqualFunc(t.Rows, s.instances, func(row metric.Row, instance string) bool { return row.Instance == instance })
}

func (s *set) write(t *metric.Table, expires int64) {
	at := t.Time.At(t.Offset)
	if t.Offset == metric.StepOffset {
		for i := range s.trackers {
			s.trackers[i].Forget()
		}
	}
	s.scratch[shm.WordTime], s.scratch[shm.WordExpires] = uint64(at), uint64(expires)
	checked := unsafe.Slice((*byte)(unsafe.Pointer(&s.scratch[shm.WordTime])), 8*(len(s.scratch)-shm.WordTime))
	for i := range t.Rows {
		s.fill(&t.Rows[i], s.trackersOf(i), at)
		s.scratch[shm.WordChecksum] = uint64(crc32.ChecksumIEEE(checked))
		row := shm.Row(s.words[i*s.rowWords():][:s.rowWords()])
		next := row[0].Load() + 1
		target := row.Copy(next)
		for j, word := range s.scratch {
			// An atomic store costs ten loads, and most values stand still.
			if target[j].Load() != word {
				target[j].Store(word)
			}
		}
		row[0].Store(next)
	}
}

func (s *set) fill(row *metric.Row, trackers []metric.CounterTracker, at metric.Time) {
	for j, column := range s.columns {
		reading := row.Get(int(column.index), column.typ)
		value, rate := math.NaN(), math.NaN()
		if number, ok := reading.Float(); ok {
			value = number
		}
		if column.isCounter {
			if increase, ok := trackers[j].Observe(at, reading); ok {
				rate = increase.Rate()
			}
		}
		s.scratch[shm.WordValues+2*j], s.scratch[shm.WordValues+2*j+1] = math.Float64bits(value), math.Float64bits(rate)
	}
}

// moveTo makes the set live in other memory.
func (s *set) moveTo(words []atomic.Uint64) {
	for i := range s.words {
		words[i].Store(s.words[i].Load())
	}
	s.words = words[:len(s.words)]
}
