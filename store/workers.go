package store

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/semaphore"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

const (
	// mostWorkers is few, since each holds a row group of every file that it writes.
	mostWorkers = 2
	// readingMemory is for the blocks that the workers are reading. A merge that needs more runs alone.
	readingMemory = 80 << 20
)

// workers share the writing of some Parquet files. They take several sets at once, and split a large one into
// ranges of nodes, since one set is often most of the work. There is one worker, unless there is a backlog.
type workers struct {
	count  int
	memory *semaphore.Weighted
	// total is the size of all inputs.
	total int64
}

func newWorkers(backlog bool) *workers {
	w := &workers{count: 1, memory: semaphore.NewWeighted(readingMemory)}
	if backlog {
		w.count = min(runtime.GOMAXPROCS(0), mostWorkers)
	}
	return w
}

// share calls task with the index of each input, of which it is given the sizes. The largest come first, so that
// the workers finish together.
func (w *workers) share(ctx context.Context, sizes []int64, task func(ctx context.Context, i int) error) error {
	var order []int
	for i, size := range sizes {
		order, w.total = append(order, i), w.total+size
	}
	if w.count > 1 {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	}
	return w.each(ctx, len(order), func(ctx context.Context, i int) error { return task(ctx, order[i]) })
}

// each calls task with each number below n, until one fails.
func (w *workers) each(ctx context.Context, n int, task func(ctx context.Context, i int) error) error {
	var tasks []parallel.Task
	for i := range n {
		tasks = append(tasks, func(ctx context.Context) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return task(ctx, i)
		})
	}
	return parallel.Run(ctx, w.count, tasks...)
}

// partsFor returns into how many ranges of nodes to split an input. Each costs work, and a row group with its entry in a
// footer for each column that is written. So an input stays whole if it is small, or if the others can balance it.
func (w *workers) partsFor(bytes int64, columns int) int {
	if bytes < max(1<<20, int64(columns)*3<<10, w.total/int64(w.count+1)) {
		return 1
	}
	return w.count
}

// nodeRanges selects all rows, in ranges of nodes that meet at some names.
func nodeRanges(schema *metric.Schema, names []string) []*merge.Selection {
	ranges := []*merge.Selection{merge.All(schema)}
	for i, name := range names {
		ranges = append(ranges, merge.All(schema))
		ranges[i].BeforeNode, ranges[i+1].FromNode = name, name
	}
	return ranges
}

// fill has write give the rows of each of n parts of out. Each takes the given memory to read, and waits for its turn.
func (w *workers) fill(ctx context.Context, out *parquetfile.MultiWriter, n int, memory int64,
	write func(ctx context.Context, i int, part *parquetfile.Part) error,
) error {
	parts, share := out.Parts(n), min(max(memory, readingMemory/int64(w.count)), readingMemory)
	return w.each(ctx, n, func(ctx context.Context, i int) error {
		if err := w.memory.Acquire(ctx, share); err != nil {
			return err
		}
		defer w.memory.Release(share)
		if err := write(ctx, i, parts[i]); err != nil {
			return err
		}
		return parts[i].Finish()
	})
}
