package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

var (
	schema = &metric.Schema{Set: "x", Metrics: []metric.Metric{
		{Name: "n", Kind: metric.Counter}, {Name: "f", Kind: metric.Gauge, Type: metric.Float}, {Name: "s", Kind: metric.Gauge, Type: metric.Text},
	}}
	span = metric.Span{Job: "7", Node: "n1", From: 1, To: 2}
)

// sampleRecords returns three records, the n-th with the n-th batch of node n1.
func sampleRecords(t testing.TB) (records [][]byte) {
	var e Encoder
	for seq := range uint64(3) {
		table := metric.Table{Schema: schema, Time: metric.Time(seq) * 1e6, Interval: time.Second}
		row := table.Add("a")
		row.SetUint(0, seq+1)
		row.Set(1, metric.FloatValue(0.5))
		row.Set(2, metric.TextValue("text"))
		if err := e.AddTable("n1", &table); err != nil {
			t.Fatal(err)
		}
		e.AddSpan(span)
		e.AddPosition(Position{Producer: metric.Producer{Node: "n1", Epoch: "e"}, Seq: seq + 1})
		record, _ := e.TakeRecord(nil)
		records = append(records, record)
	}
	return records
}

func parseWhole(data []byte) (*Segment, error) {
	s := NewSegment(FileWith(disktest.New(), 1, data))
	return s, s.Extend(int64(len(data)))
}

func TestCutAtAnyByteKeepsTheWholeRecords(t *testing.T) {
	records := sampleRecords(t)
	data := bytes.Join(records, nil)
	whole, size := 0, 0
	for cut := range len(data) + 1 {
		if cut == size+len(records[min(whole, 2)]) {
			whole, size = whole+1, cut
		}
		segment, err := parseWhole(data[:cut])
		if err != nil || segment.Size != int64(size) || len(segment.Spans) != whole {
			t.Fatalf("cut at %d: got %d bytes, %d spans, %v; want %d and %d", cut, segment.Size, len(segment.Spans), err, size, whole)
		}
		if whole == 0 {
			continue
		}
		series, err := decodeAll(slices.Collect(segment.Streams)[0])
		if err != nil || !slices.Equal(series[0].Columns[0].Bits, []uint64{1, 2, 3}[:whole]) ||
			len(segment.Positions) != 1 || segment.Positions[0].Seq != uint64(whole) {
			t.Fatalf("cut at %d: got %v, %v, %v; want %d batches", cut, series, segment.Positions, err, whole)
		}
	}
}

func TestAnEncoderThatIsResetWritesWhatANewOneDoes(t *testing.T) {
	// Nodes and their streams come in no steady order, and some tables are refused.
	fill := func(e *Encoder, seed uint64) (record []byte, streams int) {
		random, keys := rand.New(rand.NewPCG(seed, 0)), map[string]bool{}
		for second := range 300 {
			node := fmt.Sprint("n", random.IntN(3))
			table := metric.Table{Schema: schema, Time: metric.Time(second) * 1e6, Interval: time.Duration(1+random.IntN(4)) * time.Second}
			table.Add("a").SetUint(0, uint64(second))
			if second%5 == 0 {
				table.Add("a")
			}
			if e.AddTable(node, &table) == nil {
				keys[fmt.Sprint(node, table.Interval)] = true
			}
			e.AddPosition(Position{Producer: metric.Producer{Node: node, Epoch: "e"}})
		}
		record, _ = e.TakeRecord(nil)
		return record, len(keys)
	}
	var used Encoder
	fill(&used, 1)
	used.Reset()
	got, streams := fill(&used, 2)
	want, _ := fill(new(Encoder), 2)
	rows, err := rowsOf(testenv.Must(parseWhole(got)), merge.All(schema))
	if !bytes.Equal(got, want) || used.Streams() != streams || err != nil || len(rows) != 240 {
		t.Errorf("got %d streams for %d, %d rows, %v, and the same bytes: %t", used.Streams(), streams, len(rows), err, bytes.Equal(got, want))
	}
}

func TestDamageIsToldFromAnUnfinishedEnd(t *testing.T) {
	records := sampleRecords(t)
	lastStart := len(records[0]) + len(records[1])
	for i := range lastStart + len(records[2]) {
		data := bytes.Join(records, nil)
		data[i] ^= 0x10
		segment, err := parseWhole(data)
		if i < lastStart && (err == nil || !strings.Contains(err.Error(), "damaged")) {
			t.Errorf("byte %d: got %v, want damage", i, err)
		} else if i >= lastStart && (err != nil || segment.Size != int64(lastStart)) {
			t.Errorf("byte %d: got %d bytes, %v; want %d", i, segment.Size, err, lastStart)
		}
	}
}

func TestRecordCountsOnlyAtItsOwnOffset(t *testing.T) {
	first := sampleRecords(t)[0]
	if segment, err := parseWhole(slices.Concat(first, first)); err != nil || len(segment.Spans) != 1 {
		t.Errorf("got %d spans, %v; want 1", len(segment.Spans), err)
	}
}

func FuzzJournal(f *testing.F) {
	var payload []byte
	for _, record := range sampleRecords(f) {
		payload = append(payload, record[headerBytes:]...)
		f.Add(payload)
	}
	f.Add(bytes.Join(sampleRecords(f), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		checkSegment(t, data)
		header := binary.LittleEndian.AppendUint32([]byte(magic), uint32(len(data)))
		checkSegment(t, slices.Concat(binary.LittleEndian.AppendUint32(header, checksum(0, data)), data))
	})
}

// checkSegment holds whatever parses to the promises that the rest of the store relies on.
func checkSegment(t *testing.T, data []byte) {
	segment, err := parseWhole(data)
	if err != nil {
		return
	}
	if segment.Size > int64(len(data)) {
		t.Fatalf("parsed %d bytes of %d", segment.Size, len(data))
	}
	for stream := range segment.Streams {
		if err := stream.Schema.Validate(); err != nil {
			t.Fatal(err)
		}
		all, _ := decodeAll(stream)
		for _, s := range all {
			if !slices.IsSorted(s.Times) || DayOf(s.Times[0]) != stream.Day || DayOf(s.Times[s.Len()-1]) != stream.Day {
				t.Fatalf("day %d has the times %v", stream.Day, s.Times)
			}
			for column := range s.Columns {
				for i := range s.Len() {
					if v := s.Value(i, column); !v.IsNull() && v.String() == "" {
						t.Fatal("a value is neither null nor anything else")
					}
				}
			}
		}
	}
}

func decodeAll(stream Stream) (all []*metric.Series, _ error) {
	for s, err := range Sources([]Stream{stream}, merge.All(stream.Schema))[0] {
		if err != nil {
			return nil, err
		}
		kept := *s
		kept.Times, kept.Columns = slices.Clone(s.Times), make([]metric.Vector, len(s.Columns))
		for i := range s.Columns {
			kept.Columns[i].CopyFrom(&s.Columns[i])
		}
		all = append(all, &kept)
	}
	return all, nil
}

func TestSegmentOfManyValuesGrowsUntilItHasSomeTicks(t *testing.T) {
	wide := &metric.Schema{Set: "x"}
	for i := range 1000 {
		wide.Metrics = append(wide.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Gauge})
	}
	for _, c := range []struct {
		ticks int
		size  int64
		full  bool
	}{
		{fewestTicks, usualSegmentBytes - 1<<20, false},
		{fewestTicks, usualSegmentBytes, true},
		{fewestTicks - 1, maxSegmentBytes - 1<<20, false},
		{1, maxSegmentBytes, true},
	} {
		e := Encoder{offset: c.size}
		for tick := range c.ticks {
			table := metric.Table{Schema: wide, Time: metric.Time(tick) * 1e6, Interval: time.Second}
			table.Add("")
			if err := errors.Join(e.AddTable("n1", &table), e.AddTable("n2", &table)); err != nil {
				t.Fatal(err)
			}
		}
		if e.Full() != c.full {
			t.Errorf("%d ticks in %d MiB: full is %t", c.ticks, c.size>>20, !c.full)
		}
	}
}

func TestScoresEndASegmentThatHasFewTicks(t *testing.T) {
	var e Encoder
	scored := metric.Scored{Job: "1", Digest: []byte("{}"), Report: make([]byte, 1<<20-2)}
	for range 2 {
		count := 0
		for ; !e.Full(); count++ {
			e.AddScored(scored)
		}
		if count != 32 {
			t.Fatalf("a segment took %d MiB of scores", count)
		}
		e.TakeRecord(nil)
		e.Reset()
	}
}
