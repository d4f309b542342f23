package store

import (
	"testing"

	"strobe/internal/disk"
)

func TestProgressGoesByANodesLatestTick(t *testing.T) {
	dir := disk.OS(t.TempDir())
	w := mustOpen(t, dir, slowConfig(Parquet))
	b := tick(1, 100)
	b.Settled = at(40)
	put(t, w, producer("n1", "a", 0), b)
	expect := func(when string) {
		if got, _ := mustRead(t, dir).Progress().Nodes("n1"); got.LastTick != at(100) {
			t.Errorf("%s, the last tick is %s", when, got.LastTick)
		}
	}
	expect("in the journal")
	check(t, closeWriter(w))
	expect("once archived")
}
