package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

var other = &metric.Schema{Set: "y", Metrics: schema.Metrics}

// cluster is a segment with a record for each second, and the rows that it has after each.
type cluster struct {
	data []byte
	ends []int64
	rows []map[string][]string
}

// newCluster has a node whose clock steps back, one whose interval changes, one that restarts, and one that comes late.
func newCluster(t *testing.T, nodes, seconds int) (c cluster) {
	var e Encoder
	rows := map[string][]string{}
	for second := range seconds {
		for i := nodes - 1; i >= 0; i-- {
			node, tick := fmt.Sprintf("n%04d", i), metric.Time(second+10)*1e6
			if i == 3 && second < 4 {
				continue
			}
			if i == 0 && second >= 3 {
				tick -= 9e6
			}
			for _, s := range []*metric.Schema{schema, other} {
				table := metric.Table{Schema: s, Time: tick, Interval: time.Second}
				if i == 1 && second >= 2 {
					table.Interval /= 2
				}
				value := uint64(second*second*7919 + i)
				table.Add("a").SetUint(0, value)
				testenv.Check(t, e.AddTable(node, &table))
				rows[s.Set] = append(rows[s.Set], fmt.Sprint(node, " ", tick, " ", value))
			}
			e.AddPosition(Position{
				Producer: metric.Producer{Node: node, Cluster: "c", Epoch: fmt.Sprint(i == 2 && second >= 2)},
				Seq:      uint64(second + 1), LastTime: tick, Settled: tick + 1, Final: i == 4, Buffer: Buffer{LateUntil: metric.Time(i)},
			})
		}
		e.AddSpan(metric.Span{Job: fmt.Sprint(second + 1), Node: "n0001", From: 1, To: 2})
		record, _ := e.TakeRecord(nil)
		c.data = append(c.data, record...)
		c.ends = append(c.ends, int64(len(c.data)))
		c.rows = append(c.rows, map[string][]string{"x": slices.Sorted(slices.Values(rows["x"])), "y": slices.Sorted(slices.Values(rows["y"]))})
	}
	return c
}

// store writes the segment, and its directory as of a record.
func (c cluster) store(t *testing.T, record int) *disktest.Disk {
	d := disktest.New()
	s := testenv.Must(parseWhole(c.data[:c.ends[record]]))
	testenv.Check(t, errors.Join(disk.WriteFile(d, Name(1), c.data), disk.WriteFile(d, DirectoryName(1), s.Directory(nil))))
	return d
}

func rowsOf(s *Segment, selection *merge.Selection) (rows []string, _ error) {
	for series, err := range merge.Merge(Sources(s.Select(selection, 0, 0), selection)) {
		if err != nil {
			return rows, err
		}
		for i, tick := range series.Times {
			rows = append(rows, fmt.Sprint(series.Node, " ", tick, " ", series.Columns[0].Bits[i]))
		}
	}
	return rows, nil
}

func spansOf(s *Segment) (spans []Span, _ error) {
	parts, err := s.WithSkippedJobs()
	for _, part := range parts {
		spans = append(spans, part.Spans...)
	}
	return spans, err
}

func wantRows(t *testing.T, s *Segment, selection *merge.Selection, want []string) {
	t.Helper()
	if got, err := rowsOf(s, selection); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestResumingAtAnyRecordGivesWhatParsingAllDoes(t *testing.T) {
	c := newCluster(t, 5, 6)
	whole, progress := testenv.Must(parseWhole(c.data)), map[string]Progress{}
	for _, p := range whole.Positions {
		progress[p.Node] = Progress{LastTime: p.LastTime, LateUntil: p.LateUntil, Final: p.Final, known: true}
	}
	for record, end := range c.ends {
		s := Resume(NewFile(c.store(t, record), 1))
		if s.Size != end {
			t.Fatalf("resumed at byte %d, want %d", s.Size, end)
		}
		early := s.Snapshot()
		testenv.Check(t, s.Extend(int64(len(c.data))))
		if !maps.Equal(maps.Collect(s.Senders), progress) || s.Cluster != "c" || !reflect.DeepEqual(testenv.Must(spansOf(s)), whole.Spans) || !bytes.Equal(s.Directory(nil), whole.Directory(nil)) {
			t.Errorf("after record %d, got %v and %v; want %v and %v", record, s.progress, s.Spans, progress, whole.Spans)
		}
		p, _ := early.ProgressOf("n0002")
		if _, hasLate := early.ProgressOf("n0003"); p.LastTime != metric.Time(record+10)*1e6 || hasLate != (record >= 4) {
			t.Errorf("after record %d, the snapshot has the progress %v, and the late node: %t", record, p, hasLate)
		}
		for _, set := range []*metric.Schema{schema, other} {
			wantRows(t, s, merge.All(set), c.rows[5][set.Set])
			wantRows(t, early, merge.All(set), c.rows[record][set.Set])
		}
		// These rows come after later ones.
		wantRows(t, s, &merge.Selection{Schema: other, Nodes: []string{"n0000", "n0000", "nobody"}, From: 5e6, To: 10e6}, c.rows[5]["y"][1:4])
	}
}

func TestADirectoryIsNotUsedIfDamagedOrOfAnotherFile(t *testing.T) {
	c := newCluster(t, 2, 3)
	d := c.store(t, 1)
	sound := testenv.Must(disk.ReadFile(d, DirectoryName(1)))
	wantUnused := func(what string, number uint64, segment, directory []byte) {
		testenv.Check(t, errors.Join(disk.WriteFile(d, Name(number), segment), disk.WriteFile(d, DirectoryName(number), directory)))
		if s := Resume(NewFile(d, number)); s.Size != 0 {
			t.Errorf("%s: resumed at byte %d", what, s.Size)
		}
	}
	for i := range sound {
		flipped := bytes.Clone(sound)
		flipped[i] ^= 1
		wantUnused(fmt.Sprint("flipped at ", i), 1, c.data, flipped)
		wantUnused(fmt.Sprint("cut at ", i), 1, c.data, sound[:i])
	}
	torn := bytes.Clone(c.data)
	clear(torn[c.ends[1]-20 : c.ends[1]])
	wantUnused("torn", 1, torn, sound)
	wantUnused("shorter", 1, c.data[:c.ends[1]-1], sound)
	wantUnused("other content", 1, newCluster(t, 3, 3).data, sound)
	wantUnused("another number", 2, c.data, sound)
}

func TestNoWrongByteBehindADirectoryGivesAWrongAnswer(t *testing.T) {
	c := newCluster(t, 2, 3)
	whole, d, refused := testenv.Must(parseWhole(c.data)), c.store(t, 2), 0
	for i := range c.ends[1] {
		data := bytes.Clone(c.data)
		data[i] ^= 0x04
		testenv.Check(t, disk.WriteFile(d, Name(1), data))
		s := Resume(NewFile(d, 1))
		extendErr := s.Extend(int64(len(data)))
		got, err := rowsOf(s, merge.All(other))
		spans, spansErr := spansOf(s)
		err = cmp.Or(extendErr, err, spansErr)
		if _, isDamage := errors.AsType[Damage](err); isDamage {
			refused++
		} else if err != nil || !slices.Equal(got, c.rows[2]["y"]) || !reflect.DeepEqual(spans, whole.Spans) {
			t.Errorf("byte %d: got %q, %v, %v", i, got, spans, err)
		}
	}
	if refused == 0 {
		t.Error("no damage was found")
	}
}

// countingDir counts the bytes that are read from segments.
type countingDir struct {
	disk.Dir
	read *int
}

type countingFile struct {
	disk.File
	read *int
}

func (d countingDir) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	if err != nil || name != Name(1) {
		return file, err
	}
	return countingFile{file, d.read}, nil
}

func (f countingFile) ReadAt(data []byte, offset int64) (int, error) {
	*f.read += len(data)
	return f.File.ReadAt(data, offset)
}

func TestAScanReadsOnlyItsNodesTables(t *testing.T) {
	const seconds = 30
	c, read := newCluster(t, 400, seconds), 0
	s := Resume(NewFile(countingDir{c.store(t, seconds-1), &read}, 1))
	if lastRecord := int(c.ends[seconds-1] - c.ends[seconds-2]); read != lastRecord {
		t.Errorf("opening read %d bytes, and the last record has %d", read, lastRecord)
	}
	read = 0
	wantRows(t, s, merge.All(&metric.Schema{Set: "absent"}), nil)
	wantRows(t, s, &merge.Selection{Schema: schema, From: 100e6, To: 200e6}, nil)
	if read > 0 {
		t.Errorf("scans of no rows read %d bytes", read)
	}
	all := c.rows[seconds-1]["x"]
	wantRows(t, s, &merge.Selection{Schema: schema, Nodes: []string{"n0399"}, To: metric.MaxTime}, all[len(all)-seconds:])
	if read > len(c.data)/400 {
		t.Errorf("a scan of one node in 400 read %d bytes of %d", read, len(c.data))
	}
	wantRows(t, s, merge.All(schema), all)
}
