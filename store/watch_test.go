package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"strobe/internal/disk"
	"strobe/store/internal/journal"
)

// storeBehind returns a store whose archive has yet to take so many segments, and the row that each has.
func storeBehind(t *testing.T, segments int) (dir string, lines []string) {
	dir = t.TempDir()
	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	check(t, os.MkdirAll(filepath.Join(dir, "journal"), 0o750))
	for number := 1; number <= segments; number++ {
		var e journal.Encoder
		table := &tick(uint64(number), number).Tables[0]
		err := e.AddTable("n1", table)
		record, _ := e.TakeRecord(nil)
		check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, journal.Name(uint64(number))), record, 0o600)))
		lines = append(lines, tableLines("n1", table)...)
	}
	return dir, lines
}

func TestAReaderKeepsSegmentsThatTheArchiveRemoves(t *testing.T) {
	t.Parallel()
	dir, want := storeBehind(t, latestSegments+4)
	early := mustRead(t, disk.OS(dir))
	wantLines(t, "before the archive", scanLines(t, early, Query{Set: "load"}), want)
	wantLines(t, "a period", scanLines(t, early, Query{Set: "load", From: at(2), To: at(5)}), want[1:5])

	check(t, closeWriter(mustOpen(t, disk.OS(dir), slowConfig())))
	if left, err := journal.List(disk.OS(dir)); len(left) > 0 || err != nil {
		t.Fatalf("segments %v are left, or error %v", left, err)
	}
	wantLines(t, "after the archive", scanLines(t, early, Query{Set: "load"}), want)
	wantLines(t, "by a new Reader", scanLines(t, mustRead(t, disk.OS(dir)), Query{Set: "load"}), want)
}

func TestAReaderHoldsFewFilesOpenAndMissesNoneInSilence(t *testing.T) {
	t.Parallel()
	const firstClosed = segmentsHeldOpen + 1
	dir, want := storeBehind(t, segmentsHeldOpen+10)
	r := mustRead(t, disk.OS(dir))
	if open := slices.IndexFunc(r.live, func(s *journal.Segment) bool { return !s.File().IsHeld() }); open != segmentsHeldOpen {
		t.Errorf("%d files are open", open)
	}
	wantLines(t, "all", scanLines(t, r, Query{Set: "load"}), want)

	check(t, os.Remove(filepath.Join(dir, journal.Name(firstClosed))))
	if _, err := scanAndError(r, Query{Set: "load"}); !errors.Is(err, errStale) {
		t.Errorf("got error %v", err)
	}
	wantLines(t, "another period", scanLines(t, r, Query{Set: "load", From: at(firstClosed + 1)}), want[firstClosed:])
}
