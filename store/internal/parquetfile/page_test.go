package parquetfile

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go/format"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// The floats' first page is all null, and so PLAIN. Their second would decode as that too, and is BYTE_STREAM_SPLIT.
func TestDamagedPageHeaderGivesAnErrorOrTheRightValues(t *testing.T) {
	const rows = 128
	schema := &metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "v", Type: metric.Float}}}
	want := blankSeries(schema, rows, 1e6)
	want.Node = "n"
	for row := rows / 2; row < rows; row++ {
		want.Columns[0].SetUint(row, math.Float64bits(1+float64(row)/1e4))
	}
	d, info := disktest.New(), Info{Set: "x", Interval: time.Second, Level: 1}
	out := NewMultiWriter(d, "part")
	testenv.Check(t, out.Write(info, want.SliceInto(new(metric.Series), 0, rows/2)))
	w := out.whole.writers[0]
	testenv.Check(t, w.breakPages(w.groups[0]))
	testenv.Check(t, out.Write(info, want.SliceInto(new(metric.Series), rows/2, rows)))
	info = testenv.Must(out.Commit())[0]
	sound, f := []byte(d.Files(info.Name())[info.Name()]), testenv.Must(open(d, info))
	if floats := testenv.Must(f.chunkOf(&f.groups[0], keyColumns)); !floats.allows(0, format.Plain) || !floats.allows(1, format.ByteStreamSplit) {
		t.Fatal("the floats do not have the encodings that this test needs")
	}
	read := func() (values []metric.Value, _ error) {
		for s, err := range Read(d, info, merge.All(schema)) {
			if err != nil {
				return nil, err
			}
			for row := range s.Times {
				values = append(values, metric.TextValue(s.Node), metric.UintValue(uint64(s.At(row))), s.Value(row, 0))
			}
		}
		return values, nil
	}
	right := testenv.Must(read())
	for column := range keyColumns + 1 {
		c := testenv.Must(f.chunkOf(&f.groups[0], column))
		for _, page := range append(testenv.Must(f.locations(&c, new(indexMemory))), location{extent: c.dictionary()}) {
			const longestHeader = 26
			for at := page.offset; at < page.offset+min(page.length, longestHeader); at++ {
				// The last two turn PLAIN into the other encodings of numbers, and back.
				for _, flip := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 0x0a, 0x12} {
					damaged := slices.Clone(sound)
					damaged[at] ^= flip
					testenv.Check(t, disk.WriteFile(d, info.Name(), damaged))
					if got, err := read(); err == nil && !slices.Equal(got, right) {
						t.Errorf("column %d: with %#x flipped in byte %d of a page, got other values and no error", column, flip, at-page.offset)
					}
				}
			}
		}
	}
}
