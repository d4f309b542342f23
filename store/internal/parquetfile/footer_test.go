package parquetfile

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"

	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// withTwins adds columns that equal others, one of them as floats, so that pages repeat.
func withTwins(all []*metric.Series) []*metric.Series {
	schema := all[0].Schema
	schema.Metrics = append(schema.Metrics, metric.Metric{Name: "twin"}, metric.Metric{Name: "twin_float", Type: metric.Float})
	for _, s := range all {
		s.Columns = append(s.Columns, s.Columns[3], s.Columns[2])
	}
	return all
}

func TestLibraryReadsTheSameMetadataAndValues(t *testing.T) {
	for level, rows := range []int{700, 700, 3} {
		d, all := disktest.New(), withTwins(busySeries(14000/rows/(1+level*level), rows, 8))
		info := writeOurs(t, d, level, all)
		content := d.Files(info.Name())[info.Name()]
		theirs, ours := testenv.Must(parquet.OpenFile(strings.NewReader(content), int64(len(content)))), testenv.Must(open(d, info))
		// The library writes the same bytes for what it has read.
		if again := testenv.Must(thrift.Marshal(&thrift.CompactProtocol{}, theirs.Metadata())); !strings.HasSuffix(content[:len(content)-8], string(again)) {
			t.Errorf("level %d: the footer is not as the library would write it", level)
		}
		for i := range theirs.Metadata().RowGroups[0].Columns {
			got, want := testenv.Must(ours.chunkOf(&ours.groups[0], i)), &theirs.Metadata().RowGroups[0].Columns[i].MetaData
			if got.codec != want.Codec || got.values != want.NumValues || got.nulls != want.Statistics.NullCount || got.pagesAt != want.DataPageOffset ||
				got.size != want.TotalCompressedSize || !slices.Equal(got.least, want.Statistics.MinValue) || !slices.Equal(got.greatest, want.Statistics.MaxValue) {
				t.Errorf("level %d, column %d: got %+v, want %+v", level, i, got, want)
			}
		}
		reader, read := parquet.NewReader(theirs), make([]parquet.Row, 1)
		for _, s := range all {
			for row := range rows {
				if n, err := reader.ReadRows(read); n != 1 {
					t.Fatal(err)
				}
				for i, value := range read[0][keyColumns:] {
					bits := value.Uint64()
					if value.Kind() == parquet.Double {
						bits = math.Float64bits(value.Double())
					}
					if v := &s.Columns[i]; value.IsNull() == v.Known[row] || v.Known[row] && bits != v.Bits[row] {
						t.Fatalf("level %d, node %s, row %d, column %d: got %v, want the bits %d", level, s.Node, row, i, value, v.Bits[row])
					}
				}
			}
		}
	}
}

func TestFooterThatIsCutShortIsAnError(t *testing.T) {
	d := disktest.New()
	info := writeOurs(t, d, 1, busySeries(2, 3, 2))
	content := d.Files(info.Name())[info.Name()]
	end := len(content) - 8
	data := []byte(content[end-int(content[end])-int(content[end+1])<<8 : end])
	for length := range len(data) + 1 {
		if err := new(footer).parse(data[:length]); (err == nil) != (length == len(data)) {
			t.Fatalf("with %d of %d bytes, got error %v", length, len(data), err)
		}
	}
}

func TestPartOfABlockHasTheRowsOfTheWhole(t *testing.T) {
	d, all := disktest.New(), busySeries(60, 300, 4)
	info := writeOurs(t, d, 1, all)
	for _, nodes := range [][]int{{0}, {27}, {3, 5, 59}} { // the second lies in two blocks
		selection := merge.All(all[0].Schema)
		selection.From, selection.To = 50e6, 249e6
		for _, node := range nodes {
			selection.Nodes = append(selection.Nodes, all[node].Node)
		}
		count := 0
		for got, err := range Read(d, info, selection) {
			if err != nil {
				t.Fatal(err)
			}
			for i := range got.Len() {
				want, row := all[nodes[count/200]], 50+count%200
				expectRow(t, got, i, want, row)
				count++
			}
		}
		if count != 200*len(nodes) {
			t.Errorf("nodes %v: got %d rows, want 200 of each", nodes, count)
		}
	}
}

// expectRow compares row i of what was read with a row of what was written.
func expectRow(t *testing.T, got *metric.Series, i int, want *metric.Series, row int) {
	t.Helper()
	same := got.Node == want.Node && got.At(i) == want.At(row) && got.Jobs[i] == want.Jobs[row]
	for column := range got.Columns {
		same = same && got.Value(i, column) == want.Value(row, column)
	}
	if !same {
		t.Fatalf("row %d of %s is wrong", row, want.Node)
	}
}
