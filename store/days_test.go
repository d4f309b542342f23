package store

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
)

// listCounter counts the names that are listed.
type listCounter struct {
	disk.Dir
	names atomic.Int64
}

func (c *listCounter) List(name string) ([]string, error) {
	names, err := c.Dir.List(name)
	c.names.Add(int64(len(names)))
	return names, err
}

func TestAShortScanListsNoMoreInAnOlderStore(t *testing.T) {
	const day = 24 * 60 * 60
	scan := func(days int) (lines []string, listed int64) {
		d := &listCounter{Dir: disktest.New()}
		w := mustOpen(t, d, slowConfig(Parquet))
		for i := range days {
			put(t, w, producer("n1", "a", 0), tick(uint64(i+1), i*day+100))
		}
		check(t, closeWriter(w))
		r := mustRead(t, d)
		d.names.Store(0)
		lines = scanLines(t, r, Query{Set: r.Sets()[0], From: at(day), To: at(day + 200)})
		return lines, d.names.Load()
	}
	youngLines, young := scan(3)
	oldLines, old := scan(30)
	if len(oldLines) == 0 || !slices.Equal(oldLines, youngLines) || old != young {
		t.Errorf("with 3 days, %d names are listed for %q, and with 30, %d for %q", young, youngLines, old, oldLines)
	}
}

// openRecorder notes the files that are opened.
type openRecorder struct {
	disk.Dir
	mu    sync.Mutex
	names []string
}

func (r *openRecorder) Open(name string) (disk.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names = append(r.names, name)
	return r.Dir.Open(name)
}

func TestAScanOfARareSetOpensNoMoreInAnOlderStore(t *testing.T) {
	const day = 24 * 60 * 60
	scan := func(days int) (lines, opened []string) {
		d := &openRecorder{Dir: disktest.New()}
		w := mustOpen(t, d, slowConfig(Parquet))
		for i := range days {
			batch := tick(uint64(i+1), i*day+100)
			if i == 1 {
				batch.Tables[0].Schema = gauges("rare", "v")
			}
			put(t, w, producer("n1", "a", 0), batch)
		}
		check(t, closeWriter(w))
		r := mustRead(t, d)
		d.names = nil
		lines = scanLines(t, r, Query{Set: "rare"})
		return lines, d.names
	}
	youngLines, young := scan(4)
	oldLines, old := scan(20)
	if len(oldLines) != 1 || !slices.Equal(oldLines, youngLines) || len(old) != len(young) {
		t.Errorf("with 4 days, %q are opened for %q, and with 20, %q for %q", young, youngLines, old, oldLines)
	}
}

func TestAShortScanIsNotStoppedByTheDayBesideIt(t *testing.T) {
	const day = 24 * 60 * 60
	d := disktest.New()
	w := mustOpen(t, d, slowConfig(Parquet))
	put(t, w, producer("n1", "a", 0), tick(1, day+day/2))
	check(t, closeWriter(w))
	before := parquetfile.Partition{Set: load.Set, Day: journal.DayOf(at(day+day/2)) - 1}
	check(t, disk.Replace(d, before.Directory(), []byte("not a directory")))
	lines := scanLines(t, mustRead(t, d), Query{Set: load.Set, From: at(day + day/2), To: at(day + day/2)})
	if len(lines) != 1 {
		t.Errorf("got %q", lines)
	}
}
