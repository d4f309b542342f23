package parquetfile

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// randomSeries returns sorted series with columns of every type, whose steps and runs of nulls are of every size.
func randomSeries(random *rand.Rand, columns, rows int) (all []*metric.Series) {
	schema := &metric.Schema{Set: "x"}
	for i := range columns {
		typ := []metric.Type{metric.Uint, metric.Int, metric.Float, metric.Uint, metric.Text}[i%5]
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Type: typ})
	}
	for n := 0; rows > 0; n++ {
		s := &metric.Series{Schema: schema, Node: fmt.Sprintf("n%05d", n/3), Instance: []string{"", "a", "b"}[n%3], Columns: make([]metric.Vector, columns)}
		for row := range min(rows, 1+random.IntN(1<<random.IntN(14))) {
			offset := []metric.Offset{metric.NoOffset, metric.Offset(random.IntN(1000))}[min(1, random.IntN(20))]
			s.AddRow(metric.Time(row)*1e6, offset, []string{"", "7", "8"}[(n+row/50)%3])
		}
		for i, m := range schema.Metrics {
			s.Columns[i] = randomVector(random, m.Type, s.Len())
		}
		all, rows = append(all, s), rows-s.Len()
	}
	return all
}

func randomVector(random *rand.Rand, typ metric.Type, rows int) (v metric.Vector) {
	bits, known := random.Uint64(), random.IntN(4) > 0
	width, meanRun := random.IntN(65)*(random.IntN(4)/3), 1<<(3+random.IntN(20))
	for range rows {
		bits += random.Uint64() >> (64 - width)
		known = known != (random.IntN(meanRun) < 4)
		switch {
		case !known:
			v.Append(metric.Value{})
		case typ == metric.Text:
			v.Append(metric.TextValue(fmt.Sprint("t", bits%200)))
		case typ == metric.Float:
			v.Bits, v.Known = append(v.Bits, math.Float64bits(float64(bits)/3)), append(v.Known, true)
		default:
			v.Bits, v.Known = append(v.Bits, bits), append(v.Known, true)
		}
	}
	return v
}

// randomSelection has some of the columns, of which it widens a few, and one that no file has.
func randomSelection(random *rand.Rand, all []*metric.Series) *merge.Selection {
	selection := merge.All(&metric.Schema{Set: "x", Metrics: []metric.Metric{{Name: "absent"}}})
	share := 1 + random.IntN(3)
	for _, m := range all[0].Schema.Metrics {
		if random.IntN(8) == 0 {
			m.Type = m.Type.Widen([]metric.Type{metric.Float, metric.Text}[random.IntN(2)])
		}
		if random.IntN(share) == 0 {
			selection.Schema.Metrics = append(selection.Schema.Metrics, m)
		}
	}
	if random.IntN(2) == 0 {
		selection.From = metric.Time(random.IntN(1<<random.IntN(11))) * 1e6
		selection.To = selection.From + metric.Time(random.IntN(1<<random.IntN(14)))*1e6
	}
	if random.IntN(2) == 0 {
		selection.Instances = []string{"", "b"}[random.IntN(2):]
	}
	return selection
}

// checkRead compares what a file gives with the selected rows of those that were written.
func checkRead(t *testing.T, dir disk.Dir, info Info, selection *merge.Selection, written []*metric.Series) {
	t.Helper()
	got := metric.NewCursor(Read(dir, info, selection))
	defer got.Close()
	positions := selection.Schema.Positions(written[0].Schema)
	for _, want := range written {
		for row, tick := range want.Times {
			if tick < selection.From || tick > selection.To || !selection.HasInstance(want.Instance) {
				continue
			}
			s, i := got.Series, got.Row
			if s == nil || s.Node != want.Node || s.Instance != want.Instance || s.Times[i] != tick || s.Offsets[i] != want.Offsets[row] || s.Jobs[i] != want.Jobs[row] {
				t.Fatalf("%s %q, row %d: got other keys, or error %v", want.Node, want.Instance, row, got.Err)
			}
			for column, m := range selection.Schema.Metrics {
				var value metric.Value
				if at := positions[column]; at >= 0 {
					value = want.Value(row, at).As(m.Type)
				}
				if s.Value(i, column) != value {
					t.Fatalf("%s %q, row %d of %s: got %v, want %v", want.Node, want.Instance, row, m.Name, s.Value(i, column), value)
				}
			}
			got.Advance(1)
		}
	}
	if got.Series != nil || got.Err != nil {
		t.Fatalf("got more rows, or error %v", got.Err)
	}
}

func TestAnySelectionGivesWhatWasWritten(t *testing.T) {
	for level, columns := range []int{150, 70, 5} {
		random, d := rand.New(rand.NewPCG(1, uint64(level))), disktest.New()
		all := randomSeries(random, columns, 400_000/(keyColumns+columns))
		info := writeOurs(t, d, level, all)
		for range 6 {
			checkRead(t, d, info, randomSelection(random, all), all)
		}
	}
}

// The values stand still and so take no room, but a reader holds each run of nulls or of texts.
func TestPagesOfManyRunsStayShort(t *testing.T) {
	const columns, rows = 100, longSeries
	for _, typ := range []metric.Type{metric.Uint, metric.Text} {
		s := blankSeries(&metric.Schema{Set: "x"}, rows, 1e6)
		v := &s.Columns[0]
		for row := range rows {
			if typ == metric.Text {
				v.Set(row, metric.TextValue([]string{"a", "b"}[row%2]))
			} else if row%2 == 0 {
				v.SetUint(row, 1)
			}
		}
		s.Node, s.Columns = "n", slices.Repeat(s.Columns, columns)
		for i := range columns {
			s.Schema.Metrics = append(s.Schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Type: typ})
		}
		d := disktest.New()
		info := writeOurs(t, d, 0, []*metric.Series{&s})
		f := testenv.Must(open(d, info))
		times := testenv.Must(f.chunkOf(&f.groups[0], timeColumn))
		if got, want := len(testenv.Must(f.locations(&times, new(indexMemory)))), rows/info.blockRows(columns); got < want {
			t.Errorf("%s: got %d pages, want at least %d", typ, got, want)
		}
	}
}
