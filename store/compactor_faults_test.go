package store

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestFileThatCannotBeOpenedForAWhileIsStillRolledUp(t *testing.T) {
	t.Parallel()
	d, tables, _ := piecemeal(t, slowConfig(), 1, 30, 3)
	lifted := new(atomic.Bool)
	w := mustOpen(t, guarded{d, fileNames(d, "parquet/")[0], syscall.EMFILE, lifted}, slowConfig())
	for range 10 {
		_ = w.compact(t.Context()) // it cannot succeed yet
	}
	lifted.Store(true)
	check(t, errors.Join(w.compactor.round(t.Context(), true), closeWriter(w)))
	wantWindows(t, "windows", scanWindows(t, mustRead(t, d), Query{Resolution: time.Minute}, time.Minute), naiveRollUp("n1", tables, time.Minute), 5)
}

func TestRetiredFilesGoWhileCompactionHasNoRoom(t *testing.T) {
	t.Parallel()
	d, _, _ := piecemeal(t, slowConfig(), 1, 32, 16)
	w := mustOpen(t, d, slowConfig())
	check(t, errors.Join(w.compactor.round(t.Context(), false), closeWriter(w)))
	for seq := range uint64(fanIn) {
		w = mustOpen(t, pinned{d, 0}, slowConfig())
		put(t, w, producer("n2", "e", 0), tick(seq+1, int(seq)))
		check(t, closeWriter(w))
	}
	config := hastyConfig()
	config.FlushInterval = time.Millisecond / 4
	w = mustOpen(t, pinned{d, 0}, config)
	eventually(t, "retired/ is empty", func() bool { return len(d.Files("retired/")) == 0 })
	check(t, closeWriter(w))
}
