package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
)

func TestAReaderKeepsSegmentsThatItDoesNotHoldInMemory(t *testing.T) {
	t.Parallel()
	const segments = segmentsInMemory + 4
	dir := t.TempDir()
	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	check(t, os.MkdirAll(filepath.Join(dir, "journal"), 0o750))
	var want []string
	for number := uint64(1); number <= segments; number++ {
		var e journal.Encoder
		table := &tick(number, int(number)).Tables[0]
		err := e.AddTable("n1", table)
		record, _ := e.TakeRecord(nil)
		check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, journal.Name(number)), record, 0o600)))
		want = append(want, tableLines("n1", table)...)
	}
	early, err := Watch(dir).Reader()
	check(t, err)
	var held []bool
	for _, segment := range early.live {
		held = append(held, segment.parked == nil)
	}
	wantLines(t, "segments in memory", []string{fmt.Sprint(held)}, []string{"[false false false false true true true]"})
	wantLines(t, "before the archive", scanLines(t, early, Query{Set: "load"}), want)

	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	if left, err := journal.List(disk.OS(dir)); len(left) > 0 || err != nil {
		t.Fatalf("segments %v are left, or error %v", left, err)
	}
	wantLines(t, "after the archive", scanLines(t, early, Query{Set: "load"}), want)
	wantLines(t, "by a new Reader", scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "load"}), want)
}
