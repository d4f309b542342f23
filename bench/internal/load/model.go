package load

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"strobe/metric"
)

// Shape says what kind of node to make of a Recording.
type Shape struct {
	Interval time.Duration
	// Sets are those to send, or nil for all that were recorded.
	Sets []string
	// CPUs, if it is set, replaces the recorded number. Each replays one that was recorded.
	CPUs int
	// Values is the least that a tick has, without idle devices. It is made up by more
	// CPUs if CPUs is not set, and else by copies of the busiest disk and network device.
	Values int
}

// Model makes the tables of nodes of one Shape. It is for one goroutine.
type Model struct {
	interval time.Duration
	sets     []*modelSet
}

type modelSet struct {
	// table is filled in for each node in turn, and tracks follows its rows.
	table  metric.Table
	tracks []*track
}

// node is a node's values, row after row, and each row's position on its track.
type node struct {
	values    []uint64
	positions []int32
}

// Model returns the Model for a Shape.
func (r *Recording) Model(shape Shape) *Model {
	m, byName := &Model{interval: shape.Interval}, map[string]*modelSet{}
	for _, recorded := range r.sets {
		first := &recorded.readings[0]
		if shape.Sets != nil && !slices.Contains(shape.Sets, first.Schema.Set) {
			continue
		}
		set := &modelSet{table: metric.Table{Schema: first.Schema, Interval: max(shape.Interval, recorded.floor)}}
		for row := range first.Rows {
			set.add(first.Rows[row].Instance, newTrack(recorded.readings, row, int(set.table.Interval/step)))
		}
		m.sets, byName[first.Schema.Set] = append(m.sets, set), set
	}
	if shape.CPUs+shape.Values == 0 {
		return m
	}

	for _, name := range []string{"diskstats", "netdev"} {
		byName[name].dropIdle()
	}
	// The first row is that of all CPUs.
	cpu := byName["cpu"]
	recordedCPUs := slices.Clone(cpu.tracks[1:])
	cpu.table.Rows, cpu.tracks = cpu.table.Rows[:1], cpu.tracks[:1]
	for i := 0; i < shape.CPUs || shape.CPUs == 0 && (i == 0 || m.Values() < shape.Values); i++ {
		cpu.add(fmt.Sprint("cpu", i), recordedCPUs[i%len(recordedCPUs)])
	}
	for i := 0; m.Values() < shape.Values; i++ {
		set := byName[[]string{"diskstats", "netdev"}[i%2]]
		set.add(fmt.Sprint("copy", i), slices.MaxFunc(set.tracks, func(a, b *track) int { return cmp.Compare(a.activity(), b.activity()) }))
	}
	return m
}

func (s *modelSet) add(instance string, t *track) {
	row := t.first
	row.Instance = instance
	s.table.Rows, s.tracks = append(s.table.Rows, row), append(s.tracks, t)
}

// dropIdle leaves out the devices that did nothing, unless none did anything.
func (s *modelSet) dropIdle() {
	rows, tracks := s.table.Rows, s.tracks
	if !slices.ContainsFunc(tracks, func(t *track) bool { return t.activity() > 0 }) {
		return
	}
	s.table.Rows, s.tracks = nil, nil
	for i, t := range tracks {
		if t.activity() > 0 {
			s.add(rows[i].Instance, t)
		}
	}
}

// Values returns how many a tick has, not counting nulls or the sets with longer intervals.
func (m *Model) Values() (values int) {
	for _, set := range m.sets {
		for i := 0; i < len(set.tracks) && set.table.Interval == m.interval; i++ {
			var sum Checksum
			sum.Add(&set.tracks[i].first.Vector, metric.Uint)
			values += int(sum.Values)
		}
	}
	return values
}

func (m *Model) newNode() (n node) {
	for _, set := range m.sets {
		for _, t := range set.tracks {
			values := make([]uint64, len(t.units))
			t.start(values, set.table.Schema.Metrics)
			n.values, n.positions = append(n.values, values...), append(n.positions, int32(rand.IntN(len(t.changes))))
		}
	}
	return n
}

// tick shows send each of a node's tables that is due, which is good during that call.
func (m *Model) tick(n node, tick metric.Time, job string, send func(*metric.Table) error) error {
	offset := metric.Offset(100 + rand.IntN(100))
	for _, set := range m.sets {
		t, columns := &set.table, len(set.table.Schema.Metrics)
		values, positions := n.values, n.positions
		n.values, n.positions = values[columns*len(t.Rows):], positions[len(t.Rows):]
		if tick.Truncate(t.Interval) != tick {
			continue
		}
		for i, track := range set.tracks {
			t.Rows[i].Job, t.Rows[i].Bits = job, values[i*columns:(i+1)*columns]
			positions[i] = int32(track.advance(t.Rows[i].Bits, int(positions[i])))
		}
		t.Time, t.Offset = tick, offset
		if err := send(t); err != nil {
			return err
		}
		offset += metric.Offset(20 + rand.IntN(40))
	}
	return nil
}

// Checksum sums up values in any order, to compare those that were sent and stored.
type Checksum struct{ Values, Sum uint64 }

// Add counts the values that are not null, and sums them unless they are text.
func (t *Checksum) Add(v *metric.Vector, typ metric.Type) {
	var values, sum uint64
	for i, known := range v.Known {
		if known {
			values, sum = values+1, sum+v.Bits[i]
		}
	}
	t.Values += values
	if typ != metric.Text {
		t.Sum += sum
	}
}

// AddSeries adds all values of a stored series.
func (t *Checksum) AddSeries(s *metric.Series) {
	for i := range s.Columns {
		t.Add(&s.Columns[i], s.Schema.Metrics[i].Type)
	}
}
