package store

import (
	"context"
	"encoding/csv"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

// midnight begins 2026-02-01.
const midnight metric.Time = 1769904000e6

var quiet = slog.New(slog.DiscardHandler)

type tester = testenv.TB

var (
	check      = testenv.Check
	wantError  = testenv.WantError
	wantLines  = testenv.WantLines
	eventually = testenv.Eventually
	line       = rowtext.Line
	tableLines = rowtext.OfTable
	seriesLine = rowtext.OfSeries
)

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func at(second int) metric.Time { return midnight + metric.Time(second)*1e6 }

// slowConfig ends a segment only on Close, and hastyConfig every few records.
func slowConfig(formats ...Format) Config {
	return Config{Formats: formats, FlushInterval: time.Hour, CSVRoll: time.Hour}
}

func hastyConfig(formats ...Format) Config {
	return Config{Formats: formats, FlushInterval: 3 * time.Millisecond, CSVRoll: time.Hour}
}

func mustOpen(t tester, dir disk.Dir, config Config) *Writer {
	t.Helper()
	w, err := OpenOn(dir, config, quiet)
	check(t, err)
	return w
}

func mustRead(t tester, dir disk.Dir) *Reader {
	t.Helper()
	r, err := OpenReaderOn(dir)
	check(t, err)
	return r
}

func closeWriter(w *Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return w.Close(ctx)
}

func producer(node, epoch string, startSecond int) metric.Producer {
	return metric.Producer{Node: node, Epoch: epoch, Started: at(startSecond)}
}

// put appends batches, and waits until they are durable.
func put(t tester, w *Writer, p metric.Producer, batches ...*metric.Batch) {
	t.Helper()
	acknowledged := make(chan uint64, len(batches))
	for _, b := range batches {
		check(t, w.Append(context.Background(), p, b, func(seq uint64) { acknowledged <- seq }))
	}
	for _, b := range batches {
		select {
		case seq := <-acknowledged:
			if seq != b.Last {
				t.Fatalf("batch %d was acknowledged as %d", b.Last, seq)
			}
		case <-time.After(time.Minute):
			t.Fatalf("batch %d was not acknowledged", b.Last)
		}
	}
}

func gauges(set string, names ...string) *metric.Schema {
	schema := &metric.Schema{Set: set}
	for _, name := range names {
		schema.Metrics = append(schema.Metrics, metric.Metric{Name: name, Kind: metric.Gauge})
	}
	return schema
}

var load = gauges("load", "value")

// tick returns a batch of one row of set load, whose value is the batch's number.
func tick(seq uint64, second int) *metric.Batch {
	t := metric.Table{Schema: load, Time: at(second), Offset: metric.NoOffset, Interval: time.Second}
	t.Add("").SetUint(0, seq)
	return &metric.Batch{First: seq, Last: seq, Tables: []metric.Table{t}}
}

func scanLines(t tester, r *Reader, q Query) (lines []string) {
	t.Helper()
	for s, err := range r.Scan(context.Background(), q) {
		check(t, err)
		for i := range s.Len() {
			lines = append(lines, seriesLine(s, i))
		}
	}
	return lines
}

func scanAndError(r *Reader, q Query) (lines []string, _ error) {
	for s, err := range r.Scan(context.Background(), q) {
		if err != nil {
			return lines, err
		}
		for i := range s.Len() {
			lines = append(lines, seriesLine(s, i))
		}
	}
	return lines, nil
}

// parquetLines reads a set's files as another program would, with no manifest.
func parquetLines(t tester, d *disktest.Disk, set string) (lines []string) {
	t.Helper()
	for name, content := range d.Files("parquet/" + set + "/") {
		file, err := parquet.OpenFile(strings.NewReader(content), int64(len(content)))
		check(t, err)
		reader, rows := parquet.NewReader(file), make([]parquet.Row, file.NumRows())
		for done := 0; done < len(rows); {
			n, err := reader.ReadRows(rows[done : done+1])
			if n == 0 {
				t.Fatalf("%s: %v", name, err)
			}
			values, row := map[string]string{}, rows[done]
			for i, field := range file.Schema().Fields() {
				if !row[i].IsNull() {
					values[field.Name()] = row[i].String()
				}
			}
			values["time"] = metric.Time(row[0].Int64()).String()
			lines, done = append(lines, namedLine(t, name, values)), done+1
		}
	}
	return sorted(lines)
}

// csvLines reads a set's files, and fails on any that is torn or has no rows.
func csvLines(t tester, d *disktest.Disk, set string) (lines []string) {
	t.Helper()
	for name, content := range d.Files("csv/" + set + "/") {
		records, err := csv.NewReader(strings.NewReader(content)).ReadAll()
		if err != nil || len(records) < 2 || !strings.HasSuffix(content, "\n") || !slices.Equal(records[0][:5], metric.KeyColumns()) {
			t.Fatalf("%s is torn or empty (%v): %q", name, err, content)
		}
		for _, record := range records[1:] {
			values := map[string]string{}
			for i, field := range record {
				values[records[0][i]] = field
			}
			lines = append(lines, namedLine(t, name, values))
		}
	}
	return sorted(lines)
}

func namedLine(t tester, file string, values map[string]string) string {
	t.Helper()
	var when metric.Time
	check(t, when.UnmarshalText([]byte(values["time"])))
	if !strings.Contains(file, "/date="+values["time"][:10]+"/") {
		t.Fatalf("%s has a row at %s", file, when)
	}
	node, instance, job, offset := values["node"], values["instance"], values["job_id"], values["offset_us"]
	for _, key := range metric.KeyColumns() {
		delete(values, key)
	}
	return line(when, node, instance, job, offset, values)
}

// snapshot describes everything under dir, so that any change shows.
func snapshot(t tester, dir string) (lines []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(path) // none for a directory
		lines = append(lines, fmt.Sprintf("%s %s %s %q", path, info.Mode(), info.ModTime(), content))
		return nil
	}))
	return lines
}

// abandon cuts the power under a writer, and returns the disk as it is found.
func abandon(w *Writer, d *disktest.Disk) *disktest.Disk {
	after := d.PowerCut(seeded(0))
	_ = closeWriter(w) // it fails if it had anything left to do
	return after
}
