package store

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
)

// archiveBacklog archives two segments that are both waiting. Each has over a MiB of noise in one set.
func archiveBacklog(t *testing.T, d *disktest.Disk) {
	const nodes, ticks = 20, 220
	var columns []string
	for i := range 16 {
		columns = append(columns, fmt.Sprint("m", i))
	}
	w, schema, random := mustOpen(t, d, slowConfig()), gauges("noise", columns...), seeded(1)
	check(t, w.gates.pause(t.Context(), []string{archiveOutput}, func() error {
		for segment := range 2 {
			for node := range nodes {
				batch := tick(uint64(segment+1), segment)
				for i := range ticks {
					table := metric.Table{Schema: schema, Time: at(segment*ticks + i), Interval: time.Second}
					for _, instance := range []string{"all", "cpu0"} {
						row := table.Add(instance)
						for column := range columns {
							row.SetUint(column, random.Uint64())
						}
					}
					batch.Tables = append(batch.Tables, table)
				}
				check(t, w.Append(t.Context(), producer(fmt.Sprint("n", node), "a", 0), batch, func(uint64) {}))
			}
			sealed := make(chan uint64, 1)
			w.seals <- sealed
			<-sealed
		}
		return nil
	}))
	check(t, closeWriter(w))
}

// noiseAt returns the number of rows at a resolution, and a hash of them in their order.
func noiseAt(t *testing.T, d *disktest.Disk, resolution time.Duration) string {
	hash, rows := fnv.New64(), 0
	for s, err := range mustRead(t, d).Scan(t.Context(), Query{Set: "noise", Resolution: resolution}) {
		check(t, err)
		for row := range s.Len() {
			var sum uint64
			for i := range s.Columns {
				sum = 31*sum + s.Columns[i].Bits[row]
			}
			fmt.Fprint(hash, s.Node, s.Instance, int64(s.Times[row]), sum)
		}
		rows += s.Len()
	}
	return fmt.Sprint(rows, " rows, ", hash.Sum64())
}

func wantRowGroups(t *testing.T, d *disktest.Disk, prefix string, files, groups int) {
	t.Helper()
	found := d.Files(prefix)
	for name, content := range found {
		file, err := parquet.OpenFile(strings.NewReader(content), int64(len(content)))
		check(t, err)
		if got := len(file.RowGroups()); got != groups {
			t.Errorf("%s has %d row groups, want %d", name, got, groups)
		}
	}
	if len(found) != files {
		t.Errorf("%s has %d files, want %d", prefix, len(found), files)
	}
}

func TestTwoWorkersGiveTheRowsOfOne(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	want := map[time.Duration]string{}
	compare := func(what string, d *disktest.Disk, resolutions ...time.Duration) {
		for _, resolution := range resolutions {
			got := noiseAt(t, d, resolution)
			if want[resolution] == "" {
				want[resolution] = got
			}
			if got != want[resolution] {
				t.Errorf("%s, at a resolution of %s: got %s, want %s", what, resolution, got, want[resolution])
			}
		}
	}
	var archived *disktest.Disk
	for _, workers := range []int{1, 2} {
		runtime.GOMAXPROCS(workers)
		d := disktest.New()
		archiveBacklog(t, d)
		wantRowGroups(t, d, "parquet/noise/", 2, workers)
		compare("archived", d, 0)
		archived, d = d, d.PowerCut(seeded(1))
		compactAll(t, d, slowConfig())
		wantRowGroups(t, d, "parquet/noise/", 1, workers)
		wantRowGroups(t, d, "rollups/1m/noise/", 1, 2*workers)
		compare("compacted", d, tiers()...)
	}
	if !strings.HasPrefix(want[0], "17600 rows") {
		t.Errorf("got %s, want 17600", want[0])
	}
	for _, changes := range []int{12, 40} {
		d := archived.PowerCut(seeded(1))
		w := mustOpen(t, d, slowConfig())
		d.FailAfter(changes, syscall.EIO)
		if w.compact(t.Context()) == nil {
			t.Fatalf("compaction takes fewer than %d changes", changes)
		}
		d = abandon(w, d)
		compactAll(t, d, slowConfig())
		compare(fmt.Sprint("after a crash at change ", changes), d, 0, time.Minute)
	}
}

func TestTwoWorkersThatFailLeaveNoTemporaryFile(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	archived := disktest.New()
	archiveBacklog(t, archived)
	want := noiseAt(t, archived, 0)
	for _, cause := range []error{syscall.ENOSPC, context.Canceled} {
		d := archived.PowerCut(seeded(1))
		ctx, cancel := context.WithCancel(t.Context())
		stopped := &stoppedMerge{Dir: d, stop: func() error {
			if errors.Is(cause, context.Canceled) {
				cancel()
				return nil
			}
			return cause
		}}
		w := mustOpen(t, stopped, slowConfig())
		if err := w.compact(ctx); !errors.Is(err, cause) {
			t.Errorf("got error %v, want %v", err, cause)
		}
		if left := d.Files(workDir); len(left) > 0 {
			t.Errorf("after %v, %d temporary files are left", cause, len(left))
		}
		check(t, w.compact(t.Context()))
		check(t, closeWriter(w))
		wantRowGroups(t, d, "parquet/noise/", 1, 2)
		if got := noiseAt(t, d, 0); got != want {
			t.Errorf("after %v: got %s, want %s", cause, got, want)
		}
		cancel()
	}
}

// stoppedMerge calls stop once, when compaction begins its third file.
type stoppedMerge struct {
	disk.Dir
	created atomic.Int32
	stop    func() error
}

func (d *stoppedMerge) Create(name string) (disk.File, error) {
	if strings.HasPrefix(name, workDir) && d.created.Add(1) == 3 {
		if err := d.stop(); err != nil {
			return nil, err
		}
	}
	return d.Dir.Create(name)
}

func TestStartRemovesTheArchivesUnfinishedFiles(t *testing.T) {
	d := disktest.New()
	check(t, closeWriter(mustOpen(t, d, slowConfig())))
	// The first name is as the first release gave them.
	for _, name := range []string{partName + "0", partName + "7-0"} {
		check(t, disk.WriteFile(d, name, []byte("PAR1")))
	}
	check(t, closeWriter(mustOpen(t, d, slowConfig())))
	if left := d.Files(partName); len(left) > 0 {
		t.Errorf("%d unfinished files are left", len(left))
	}
}
