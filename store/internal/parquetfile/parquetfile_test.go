package parquetfile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
	"strobe/store/internal/merge"
)

func TestEachMethodKeepsEveryWidth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for width := range 65 {
		for _, n := range []int{1, 2, 33, 129, 300} {
			values, starts := make([]uint64, n), []int{0}
			for i := 1; i < n; i++ {
				values[i] = values[i-1] + random.Uint64()>>(64-width) - 3
				if width%3 == 0 && i/40%2 == 0 || width == 1 {
					values[i] = values[i-1]
				}
				if random.IntN(50) == 0 {
					values[i], starts = random.Uint64(), append(starts, i, i)
				}
			}
			for _, m := range []method{wholeBytes, fewestBits, plain, byteStreams} {
				got := make([]uint64, n)
				if err := decodeNumbers(got, newNumbers().encode(nil, m, values, starts), m.encoding()); err != nil || !slices.Equal(got, values) {
					t.Fatalf("method %d, %d values of %d bits: got others, and error %v", m, n, width, err)
				}
			}
		}
	}
}

// counting counts the bytes that are read.
type counting struct {
	disk.Dir
	bytes *int
}

type countingFile struct {
	disk.File
	bytes *int
}

func (d counting) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	return countingFile{file, d.bytes}, err
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	*f.bytes += len(p)
	return f.File.ReadAt(p, offset)
}

func blankSeries(schema *metric.Schema, rows int, step metric.Time) metric.Series {
	s := metric.Series{Schema: schema, Columns: make([]metric.Vector, 1), Offsets: make([]metric.Offset, rows), Jobs: make([]string, rows)}
	for row := range rows {
		s.Times = append(s.Times, metric.Time(row)*step)
	}
	s.Columns[0].Reset(rows)
	return s
}

func TestNarrowSelectionReadsLittleOfManyRowGroups(t *testing.T) {
	const nodes, instances, rows = 300, 30, 144
	schema := &metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "v"}}}
	value := func(node, instance, row int) uint64 {
		return rand.NewPCG(uint64(node), uint64(instance*rows+row)).Uint64() >> 44
	}
	names := []string{summaryInstance}
	for len(names) < instances {
		names = append(names, fmt.Sprintf("cpu%02d", len(names)))
	}
	d := disktest.New()
	out, s := NewMultiWriter(d, "part"), blankSeries(schema, rows, 600e6)
	for node := range nodes {
		for instance, name := range names {
			s.Node, s.Instance = fmt.Sprintf("n%03d", node), name
			for row := range rows {
				s.Columns[0].SetUint(row, value(node, instance, row))
			}
			if err := out.Write(Info{Set: "x", Window: 10 * time.Minute}, &s); err != nil {
				t.Fatal(err)
			}
		}
	}
	files, err := out.Commit()
	if err != nil {
		t.Fatal(err)
	}
	f, err := open(d, files[0])
	if err != nil || len(f.groups) < 3 {
		t.Fatalf("got error %v, or too few row groups for this test", err)
	}
	for _, c := range []struct {
		nodes, instances []string
		series, share    int
	}{
		{series: nodes * instances, share: 1},
		{instances: []string{summaryInstance}, series: nodes, share: 20},
		{nodes: []string{"n007", "n299"}, series: 2 * instances, share: 20},
	} {
		selection, bytes, count, last := merge.All(schema), 0, 0, ""
		selection.Nodes, selection.Instances = c.nodes, c.instances
		for s, err := range Read(counting{d, &bytes}, files[0], selection) {
			if err != nil || s.Node+s.Instance < last {
				t.Fatalf("got error %v, or a series before %s", err, last)
			}
			var node int
			_, _ = fmt.Sscanf(s.Node, "n%d", &node)
			for i, got := range s.Columns[0].Bits {
				if want := value(node, slices.Index(names, s.Instance), int(s.Times[i]/600e6)); got != want {
					t.Fatalf("%s %s at %s: got %d, want %d", s.Node, s.Instance, s.Times[i], got, want)
				}
			}
			count, last = count+s.Len(), s.Node+s.Instance
		}
		if count != c.series*rows || bytes*c.share > int(f.size) {
			t.Errorf("%+v: got %d rows from %d of %d bytes", c, count, bytes, f.size)
		}
	}
}

func TestShortPeriodReadsLittleOfLongSeries(t *testing.T) {
	const nodes, rows, wanted = 4, 10*longSeries + 77, 100
	schema := &metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "v"}}}
	value := func(node, row int) uint64 { return rand.NewPCG(uint64(node), uint64(row)).Uint64() }
	d := disktest.New()
	out, s := NewMultiWriter(d, "part"), blankSeries(schema, rows, 1e6)
	for node := range nodes {
		s.Node = fmt.Sprint(node)
		for row := range rows {
			s.Columns[0].SetUint(row, value(node, row))
		}
		for from := 0; from < rows; from += 1000 { // as a merge gives them
			if err := out.Write(Info{Set: "x", Interval: time.Second}, s.SliceInto(new(metric.Series), from, min(rows, from+1000))); err != nil {
				t.Fatal(err)
			}
		}
	}
	files, err := out.Commit()
	if err != nil {
		t.Fatal(err)
	}
	for first, blocks := range map[int]int{0: 1, 3*longSeries + 5: 1, 5*longSeries - 1: 2, rows - wanted: 2} {
		selection, bytes, count := merge.All(schema), 0, 0
		selection.From, selection.To = s.Times[first], s.Times[first+wanted-1]
		for got, err := range Read(counting{d, &bytes}, files[0], selection) {
			if err != nil {
				t.Fatal(err)
			}
			for _, bits := range got.Columns[0].Bits {
				if bits != value(count/wanted, first+count%wanted) {
					t.Fatalf("from row %d on, value %d is wrong", first, count)
				}
				count++
			}
		}
		if most := nodes * blocks * longSeries * 8 * 5 / 4; count != nodes*wanted || bytes > most {
			t.Errorf("from row %d on: got %d rows from %d bytes, want %d from at most %d", first, count, bytes, nodes*wanted, most)
		}
	}
}
