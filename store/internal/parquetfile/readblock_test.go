package parquetfile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go/encoding/delta"

	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/store/internal/merge"
)

func TestNumbersReadInPiecesAreTheLibrarys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for width := range 65 {
		values := make([]uint64, 900)
		for i := 1; i < len(values); i++ {
			values[i] = values[i-1]
			if i < 200 || i > 700 {
				values[i] += random.Uint64()>>(64-width) - 3
			}
		}
		for _, m := range []method{wholeBytes, fewestBits, plain, byteStreams} {
			page := newNumbers().encode(nil, m, values, []int{0, 150})
			if m.takesDeltas() {
				theirs := testenv.Must((&delta.BinaryPackedEncoding{}).DecodeInt64(nil, page))
				if !slices.EqualFunc(theirs, values, func(a int64, b uint64) bool { return uint64(a) == b }) {
					t.Fatalf("method %d, %d bits: the library reads other values", m, width)
				}
			}
			var r numberReader
			testenv.Check(t, r.start(page, m.encoding(), len(values)))
			for rest := values; len(rest) > 0; {
				got := make([]uint64, min(len(rest), random.IntN(150)))
				if random.IntN(3) == 0 {
					testenv.Check(t, r.skip(len(got)))
				} else if err := r.read(got); err != nil || !slices.Equal(got, rest[:len(got)]) {
					t.Fatalf("method %d, %d bits: got error %v, or other values, %d before the end", m, width, err, len(rest))
				}
				rest = rest[len(got):]
			}
			if err := decodeNumbers(make([]uint64, len(values)), page[:len(page)-1], m.encoding()); err == nil {
				t.Fatalf("method %d, %d bits: a page that is cut short gives no error", m, width)
			}
		}
	}
}

func TestOnlyValueOfAPageCutShortIsAnError(t *testing.T) {
	page, got := newNumbers().encode(nil, fewestBits, []uint64{1 << 40}, nil), make([]uint64, 1)
	for size := range page {
		if err := decodeNumbers(got, page[:size], fewestBits.encoding()); err == nil {
			t.Errorf("%d of %d bytes give %d and no error", size, len(page), got[0])
		}
	}
}

// The pages are several times blockRows, and the series are longer than a piece, or share one.
func TestWideSetIsReadInPieces(t *testing.T) {
	const columns = 200
	for _, rows := range []int{40, 500} {
		d, all := disktest.New(), busySeries(4000/rows, rows, columns)
		info := writeOurs(t, d, 0, all)
		f := testenv.Must(open(d, info))
		times := testenv.Must(f.chunkOf(&f.groups[0], timeColumn))
		if pages := len(testenv.Must(f.locations(&times, new(indexMemory)))); rows == 500 && pages > 4000/info.blockRows(columns)/2 {
			t.Errorf("got %d pages for 4000 rows that take little room", pages)
		}
		selection := merge.All(all[0].Schema)
		selection.Nodes, selection.From = []string{all[1].Node, all[2].Node, all[5].Node}, 7e6
		count := 0
		for got, err := range Read(d, info, selection) {
			testenv.Check(t, err)
			if got.Len() > pieceRows(columns) {
				t.Fatalf("got %d rows at once", got.Len())
			}
			for i := range got.Len() {
				want, row := all[[]int{1, 2, 5}[count/(rows-7)]], 7+count%(rows-7)
				expectRow(t, got, i, want, row)
				count++
			}
		}
		if count != 3*(rows-7) {
			t.Errorf("got %d rows, want %d", count, 3*(rows-7))
		}
	}
}

// A batch takes in both row groups of a roll-up, and the ends of pages.
func TestBatchIsWrittenAsItsSeriesAre(t *testing.T) {
	const series, rows = 3000, 7
	batch, info := merge.Batch{Rows: busySeries(1, series*rows, 2)[0]}, Info{Set: "x", Window: time.Minute, Level: 1}
	for i := range series {
		part := merge.Part{Node: fmt.Sprintf("n%04d", i/3), Instance: []string{"a", summaryInstance, "b"}[i%3], End: (i + 1) * rows}
		batch.Earlier, batch.Rows.Node, batch.Rows.Instance = append(batch.Earlier, part), part.Node, part.Instance
	}
	parts := batch.Earlier
	batch.Earlier = parts[:series-1]
	d := disktest.New()
	out := NewMultiWriter(d, "part")
	testenv.Check(t, out.WriteBatch(info, batch))
	row := 0
	for got, err := range Read(d, testenv.Must(out.Commit())[0], merge.All(batch.Rows.Schema)) {
		testenv.Check(t, err)
		for i := range got.Len() {
			want, part := batch.Rows, parts[row/rows]
			if got.Node != part.Node || got.Instance != part.Instance || got.At(i) != want.At(row) || got.Value(i, 0) != want.Value(row, 0) || got.Value(i, 1) != want.Value(row, 1) {
				t.Fatalf("row %d is wrong", row)
			}
			row++
		}
	}
	if row != series*rows {
		t.Errorf("got %d rows, want %d", row, series*rows)
	}
}
