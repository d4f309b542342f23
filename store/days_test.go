package store

import (
	"slices"
	"sync/atomic"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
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
