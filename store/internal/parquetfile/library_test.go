package parquetfile

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"strobe/internal/disk"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// busySeries returns a series for each node. As in the kernel's files, half of the columns never move. One has
// floats, and one has nulls.
func busySeries(nodes, rows, columns int) (all []*metric.Series) {
	schema, random := &metric.Schema{Set: "x"}, rand.New(rand.NewPCG(1, 2))
	for i := range columns {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: fmt.Sprintf("m%03d", i), Kind: metric.Counter})
	}
	schema.Metrics[0].Type = metric.Float
	for node := range nodes {
		s := &metric.Series{Schema: schema, Node: fmt.Sprintf("n%05d", node), Interval: time.Second, Columns: make([]metric.Vector, columns)}
		for row := range rows {
			s.AddRow(metric.Time(row)*1e6, metric.Offset(100+random.IntN(100)), fmt.Sprint(4211+node/4+row/100))
		}
		for i := range s.Columns {
			v, total := &s.Columns[i], random.Uint64N(1<<30)*uint64(i%4)
			v.Reset(rows)
			for row := range rows {
				if i%2 == 1 {
					total += random.Uint64N(1 << (1 + i%13))
				}
				v.Bits[row], v.Known[row] = total, i != 1 || random.IntN(100) > 0
				if i == 0 {
					v.Bits[row] = math.Float64bits(float64(random.IntN(10000)) / 100)
				}
			}
		}
		all = append(all, s)
	}
	return all
}

func writeOurs(tb testing.TB, dir disk.Dir, level int, all []*metric.Series) Info {
	out := NewMultiWriter(dir, "part")
	for _, s := range all {
		if err := out.Write(Info{Set: "x", Interval: time.Second, Level: level}, s); err != nil {
			tb.Fatal(err)
		}
	}
	return testenv.Must(out.Commit())[0]
}

// ourZstd gives the library the compressor of this package.
type ourZstd struct{}

func (ourZstd) String() string                            { return "ZSTD" }
func (ourZstd) CompressionCodec() format.CompressionCodec { return format.Zstd }
func (ourZstd) Encode(dst, src []byte) ([]byte, error)    { return compress(dst, src, format.Zstd), nil }
func (ourZstd) Decode(dst, src []byte) ([]byte, error)    { return decompress(dst, src, format.Zstd) }

// newLibraryWriter has the encodings, the compression and the statistics of ours. It returns the writers of
// the columns in our order.
func newLibraryWriter(out io.Writer, schema *metric.Schema) (w *parquet.GenericWriter[any], columns []*parquet.ColumnWriter, leaves []parquet.LeafColumn) {
	group := parquet.Group{}
	options := []parquet.WriterOption{parquet.Compression(ourZstd{}), parquet.PageBufferSize(1 << 17), parquet.DataPageVersion(1), parquet.DataPageStatistics(false)}
	for i, m := range columnsOf(schema) {
		node := map[metric.Type]parquet.Node{
			metric.Uint: parquet.Encoded(parquet.Uint(64), &parquet.DeltaBinaryPacked), metric.Int: parquet.Encoded(parquet.Int(64), &parquet.DeltaBinaryPacked),
			metric.Float: parquet.Encoded(parquet.Leaf(parquet.DoubleType), &parquet.Plain), metric.Text: parquet.Encoded(parquet.String(), &parquet.RLEDictionary),
		}[m.Type]
		if isOptional(i) {
			node = parquet.Optional(node)
		}
		if i > jobColumn {
			options = append(options, parquet.SkipPageBounds(m.Name), parquet.SkipPageStatistics(m.Name))
		}
		group[m.Name] = node
	}
	w = parquet.NewGenericWriter[any](out, append(options, parquet.NewSchema(schema.Set, group))...)
	for _, m := range columnsOf(schema) {
		leaf, _ := w.Schema().Lookup(m.Name)
		columns, leaves = append(columns, w.ColumnWriters()[leaf.ColumnIndex]), append(leaves, leaf)
	}
	return w, columns, leaves
}

// converter returns some rows of a column as the library takes them. It may use the memory of values.
type converter func(values []parquet.Value, s *metric.Series, column, from, to int, leaf *parquet.LeafColumn) []parquet.Value

// convertOnce returns a converter that does its work for the first file alone, and gives each later one the same values.
func convertOnce(calls *int) converter {
	var kept [][]parquet.Value
	return func(_ []parquet.Value, s *metric.Series, column, from, to int, leaf *parquet.LeafColumn) []parquet.Value {
		if *calls == len(kept) {
			kept = append(kept, libraryValues(nil, s, column, from, to, leaf))
		}
		*calls++
		return kept[*calls-1]
	}
}

// libraryValues is the plain converter.
func libraryValues(values []parquet.Value, s *metric.Series, column, from, to int, leaf *parquet.LeafColumn) []parquet.Value {
	values = slices.Grow(values[:0], to-from)[:to-from]
	defined, index := leaf.MaxDefinitionLevel, leaf.ColumnIndex
	null := parquet.NullValue().Level(0, 0, index)
	switch column {
	case timeColumn:
		for i, t := range s.Times[from:to] {
			values[i] = parquet.Int64Value(int64(t)).Level(0, defined, index)
		}
	case nodeColumn:
		fill(values, parquet.ByteArrayValue([]byte(s.Node)).Level(0, defined, index))
	case instanceColumn:
		fill(values, null)
	case jobColumn:
		for i, job := range s.Jobs[from:to] {
			if i > 0 && job == s.Jobs[from+i-1] {
				values[i] = values[i-1]
			} else {
				values[i] = parquet.ByteArrayValue([]byte(job)).Level(0, defined, index)
			}
		}
	case offsetColumn:
		for i, offset := range s.Offsets[from:to] {
			values[i] = parquet.Int64Value(int64(offset)).Level(0, defined, index)
		}
	default:
		v, isFloat := &s.Columns[column-keyColumns], s.Schema.Metrics[column-keyColumns].Type == metric.Float
		for i, bits := range v.Bits[from:to] {
			switch {
			case !v.Known[from+i]:
				values[i] = null
			case isFloat:
				values[i] = parquet.DoubleValue(math.Float64frombits(bits)).Level(0, defined, index)
			default:
				values[i] = parquet.Int64Value(int64(bits)).Level(0, defined, index)
			}
		}
	}
	return values
}

// writeWithLibrary writes column by column, and breaks pages where ours does.
func writeWithLibrary(tb testing.TB, dir disk.Dir, name string, all []*metric.Series, convert converter) {
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	file := testenv.Must(dir.Create(name))
	w, columns, leaves := newLibraryWriter(io.NewOffsetWriter(file, 0), all[0].Schema)
	blockRows, pending := Info{Level: 1}.blockRows(len(all[0].Columns)), 0
	var values []parquet.Value
	for _, s := range all {
		for from, to := 0, 0; from < s.Len(); from = to {
			to = min(s.Len(), from+blockRows-pending)
			pending = (pending + to - from) % blockRows
			for i, column := range columns {
				values = convert(values, s, i, from, to, &leaves[i])
				_, err := column.WriteRowValues(values)
				if err == nil && pending == 0 {
					err = column.Flush()
				}
				check(err)
			}
		}
	}
	check(w.Close())
	check(file.Sync())
	check(file.Close())
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// BenchmarkWriter writes a compacted file with this package and with parquet-go. Ours also tries its encodings.
func BenchmarkWriter(b *testing.B) {
	const nodes, rows, columns = 400, 300, 50
	all := busySeries(nodes, rows, columns)
	measure := func(name string, write func(b *testing.B, dir disk.Dir) string) {
		b.Run(name, func(b *testing.B) {
			dir, before, file := disk.OS(b.TempDir()), cpuSeconds(), ""
			for b.Loop() {
				file = write(b, dir)
			}
			b.ReportMetric(float64(b.N)*nodes*rows*columns/1e6/(cpuSeconds()-before), "Mvalues/cpu-s")
			size, written := testenv.Must(disk.Size(dir, file)), testenv.Must(dir.Open(file))
			defer written.Close()
			if got := testenv.Must(parquet.OpenFile(written, size)).NumRows(); got != nodes*rows {
				b.Fatalf("the file has %d rows, want %d", got, nodes*rows)
			}
			b.ReportMetric(float64(size)/(nodes*rows*columns), "bytes/value")
		})
	}
	measure("strobe", func(b *testing.B, dir disk.Dir) string { return writeOurs(b, dir, 1, all).Name() })
	measure("library", func(b *testing.B, dir disk.Dir) string {
		writeWithLibrary(b, dir, "file", all, libraryValues)
		return "file"
	})
	// Making the library's values takes longer than all that it does with them. Without that, its speed is a bound
	// that no better conversion could pass.
	calls := 0
	convert := convertOnce(&calls)
	writeWithLibrary(b, disk.OS(b.TempDir()), "file", all, convert)
	measure("converted", func(b *testing.B, dir disk.Dir) string {
		calls = 0
		writeWithLibrary(b, dir, "file", all, convert)
		return "file"
	})
}

// BenchmarkShortJob reads a minute of one node among many.
func BenchmarkShortJob(b *testing.B) {
	dir, all := disk.OS(b.TempDir()), busySeries(2000, 300, 12)
	file, selection := writeOurs(b, dir, 1, all), merge.All(all[0].Schema)
	selection.Nodes, selection.From, selection.To = []string{"n01234"}, 100e6, 159e6
	before := cpuSeconds()
	for b.Loop() {
		for s, err := range Read(dir, file, selection) {
			if err != nil || s.Len() != 60 {
				b.Fatalf("got error %v, or other rows", err)
			}
		}
	}
	b.ReportMetric((cpuSeconds()-before)*1e6/float64(b.N), "cpu-µs/op")
}
