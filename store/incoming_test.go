package store

import (
	"errors"
	"fmt"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
)

func TestInterruptedImportsAreSettled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	committed, unfinished := Import{dir: disk.OS(dir)}, Import{dir: disk.OS(dir), finished: 5}
	check(t, errors.Join(committed.AddTable("n1", &tick(1, 1).Tables[0]), committed.Commit()))
	check(t, errors.Join(unfinished.AddTable("n1", &tick(2, 2).Tables[0]), unfinished.finishSegment()))
	next, err := BeginImport(t.Context(), dir, quiet)
	check(t, err)
	rows := func() []string { return scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "load"}) }
	wantLines(t, "rows that the next import compares with", rows(), []string{"2026-02-01T00:00:01.000Z|n1||||value=1"})
	check(t, errors.Join(next.AddTable("n1", &tick(3, 3).Tables[0]), next.Commit(), next.Close(), AwaitImports(t.Context(), dir, quiet)))
	wantLines(t, "rows", rows(), []string{"2026-02-01T00:00:01.000Z|n1||||value=1", "2026-02-01T00:00:03.000Z|n1||||value=3"})
}

func TestImportIsAdoptedWholeAcrossPowerCut(t *testing.T) {
	t.Parallel()
	for changes := range 30 {
		d := disktest.New()
		check(t, closeWriter(mustOpen(t, d, slowConfig())))
		staging := Import{dir: d}
		var want []string
		for i := range 3 {
			table := &tick(uint64(i), i).Tables[0]
			check(t, errors.Join(staging.AddTable("n1", table), staging.finishSegment()))
			want = append(want, tableLines("n1", table)...)
		}
		check(t, staging.Commit())
		w := mustOpen(t, d, slowConfig())
		d.FailAfter(changes, errors.New("power cut"))
		_ = closeWriter(w)
		d = d.PowerCut(seeded(uint64(changes)))
		check(t, closeWriter(mustOpen(t, d, slowConfig())))
		wantLines(t, "Parquet", parquetLines(t, d, "load"), want)
	}
}

func TestImportBoundsItsMemory(t *testing.T) {
	t.Parallel()
	schema := gauges("x")
	for i := range 1000 {
		schema.Metrics = append(schema.Metrics, gauges("x", fmt.Sprint("m", i)).Metrics...)
	}
	staging, table := Import{dir: disktest.New()}, metric.Table{Schema: schema}
	table.Add("")
	for node := range 10000 { // a few bytes each in the segment, but 9 kB in its encoder
		check(t, staging.AddTable(fmt.Sprint("n", node), &table))
	}
	if staging.finished != 1 {
		t.Errorf("%d segments were finished, want 1", staging.finished)
	}
}
