package store

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

// midnight begins 2026-02-01.
const midnight metric.Time = 1769904000e6

var quiet = slog.New(slog.DiscardHandler)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t tester, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func wantLines(t tester, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: got %d lines, want %d; from line %d on\ngot  %q\nwant %q",
				what, len(got), len(want), i, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
		}
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

func eventually(t tester, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// logBook is a log that a test may read while it is written.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) count(part string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), part)
}

func (l *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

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

// line is the form in which tests compare rows. It leaves out nulls.
func line(when metric.Time, node, instance, job, offset string, values map[string]string) string {
	fields := []string{when.String(), node, instance, job, offset}
	for name, value := range values {
		if value != "" {
			fields = append(fields, name+"="+value)
		}
	}
	slices.Sort(fields[5:])
	return strings.Join(fields, "|")
}

func offsetText(offset metric.Offset) string {
	if offset == metric.NoOffset {
		return ""
	}
	return strconv.FormatInt(int64(offset), 10)
}

func tableLines(node string, t *metric.Table) (lines []string) {
	for _, row := range t.Rows {
		values := map[string]string{}
		for i, m := range t.Schema.Metrics {
			values[m.Name] = row.Get(i, m.Type).String()
		}
		lines = append(lines, line(t.Time, node, row.Instance, row.Job, offsetText(t.Offset), values))
	}
	return lines
}

func seriesLine(s *metric.Series, i int) string {
	values := map[string]string{}
	for column, m := range s.Schema.Metrics {
		values[m.Name] = s.Value(i, column).String()
	}
	return line(s.Times[i], s.Node, s.Instance, s.Jobs[i], offsetText(s.Offsets[i]), values)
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
