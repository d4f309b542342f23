package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
	"strobe/store/internal/merge"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/nodenames"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/statefile"
)

// partName lies outside parquet/, so that no reader meets half a file.
const partName = "state/parquet.part"

// archive moves finished segments into Parquet files, the job index and the
// manifest. Each step can be repeated with the same result, and the manifest
// comes last, so a crash leaves only temporary files to clean up.
type archive struct {
	writer   *Writer
	dir      disk.Dir
	manifest *manifest
	ledger   *ledger.Ledger
	// nodes is read with the first segment.
	nodes nodenames.Inventory
	// backlogEnd is the segment after the last that has had to wait for another, or for the start.
	backlogEnd uint64
	// next is a segment that has been read ahead, or nil.
	next       *journal.Segment
	nextNumber uint64
}

func (w *Writer) openArchive() (consumer, error) {
	m, err := readManifest(w.dir)
	if err != nil {
		return nil, err
	}
	if err := removeParts(w.dir); err != nil {
		return nil, err
	}
	open, err := m.openSpans(w.dir)
	if err != nil {
		return nil, err
	}
	positions, err := readPositions(w.dir)
	return &archive{writer: w, dir: w.dir, manifest: m, ledger: ledger.New(positions, open), backlogEnd: w.progress.current().segment}, err
}

// removeParts removes the unfinished files that a crash of the archive may have left.
func removeParts(dir disk.Dir) error {
	names, err := dir.List(path.Dir(partName))
	for _, name := range names {
		if strings.HasPrefix(name, path.Base(partName)) {
			err = errors.Join(err, dir.Remove(path.Join(path.Dir(partName), name)))
		}
	}
	return err
}

func (a *archive) Through() uint64 { return a.manifest.Archived }

func (*archive) Follow(context.Context, uint64, int64) error { return nil }

func (a *archive) Complete(ctx context.Context, number uint64) error {
	segment := a.next
	a.next = nil
	if segment == nil || a.nextNumber != number {
		var err error
		segment, err = a.writer.watcher.finished(number)
		if err != nil {
			return err
		}
	}
	current := a.writer.progress.current().segment
	if current > number+1 {
		a.backlogEnd = current
	}
	workers := newWorkers(number < a.backlogEnd)
	if workers.count > 1 && current > number+1 {
		var ahead sync.WaitGroup
		defer ahead.Wait()
		ahead.Go(func() {
			// An error will be met again in its turn.
			if next, err := a.writer.watcher.finished(number + 1); err == nil {
				a.next, a.nextNumber = next, number+1
			}
		})
	}
	return a.add(ctx, workers, number, segment)
}

// add writes out all that a segment has.
func (a *archive) add(ctx context.Context, workers *workers, number uint64, segment *journal.Segment) error {
	m := a.manifest
	if err := cmp.Or(a.keepInJournal(number, segment), a.writeParquet(ctx, workers, number, segment)); err != nil {
		return err
	}
	if err := mergestate.Write(a.dir, number, segment.MergeStates); err != nil {
		return err
	}
	if err := mergestate.Expire(a.dir, oldestRevisable()); err != nil {
		return err
	}
	if err := a.saveInventory(ctx, number, segment); err != nil {
		return err
	}
	var jobs jobindex.Changes
	jobs.Add(segment, a.ledger.Apply(segment))
	if err := jobindex.Append(a.dir, m.JobFiles, jobs); err != nil {
		return err
	}
	if err := statefile.Save(a.dir, positionsName, savedPositions{Through: number, Positions: a.ledger.Positions()}); err != nil {
		return err
	}
	m.countColumns(segment)
	m.learn(segment)
	m.Archived, m.Running = number, encodeRunning(a.ledger.OpenSpans())
	return m.save(a.dir)
}

// keepInJournal leaves a segment in the journal if it has sets with no Parquet, since
// queries do not read CSV. It forgets the segments that have expired.
func (a *archive) keepInJournal(number uint64, segment *journal.Segment) error {
	m := a.manifest
	if m.keep(number, segment) {
		if err := a.writer.files.Update(a.dir, []catalog.Entry{{Name: journal.Name(number)}}, nil); err != nil {
			return err
		}
	}
	present, err := journal.List(a.dir)
	if err != nil {
		return err
	}
	expected, err := catalog.Read(a.dir, catalog.KeyOf(journal.Name(number)))
	if err != nil {
		return err
	}
	m.Kept = slices.DeleteFunc(m.Kept, func(k keptSegment) bool {
		_, exists := slices.BinarySearch(present, k.Number)
		return !exists && !expected.Has(journal.Name(k.Number))
	})
	return nil
}

// keep adds a segment to Kept if it has sets with no Parquet, and reports whether it has.
func (m *manifest) keep(number uint64, segment *journal.Segment) bool {
	kept := keptSegment{Number: number, Size: segment.Size, From: metric.MaxTime, Archived: metric.TimeOf(time.Now())}
	days, sets := map[journal.Day]bool{}, map[string]bool{}
	for stream := range segment.Streams {
		if !m.setWrites(stream.Schema.Set, Parquet) {
			from, to := stream.Bounds()
			kept.From, kept.To, kept.Interval = min(kept.From, from), max(kept.To, to), max(kept.Interval, cmp.Or(stream.Interval, journal.MaxInterval))
			days[stream.Day], sets[stream.Schema.Set] = true, true
		}
	}
	if len(sets) > 0 {
		kept.Imported = segment.IsImport() || len(lateStreams(segment)) > 0
		kept.Days, kept.Sets = slices.Sorted(maps.Keys(days)), slices.Sorted(maps.Keys(sets))
		m.Kept = append(m.Kept, kept)
	}
	return len(sets) > 0
}

// writeParquet writes a file for each set, day and sampling interval.
func (a *archive) writeParquet(ctx context.Context, workers *workers, number uint64, segment *journal.Segment) error {
	files := a.streamsByFile(number, segment)
	// New files would hide that a partition has gone together with its list.
	days := map[string]bool{}
	for info := range files {
		days[info.Partition().Day.Directory()] = true
	}
	if err := a.writer.files.Renew(a.dir, slices.Sorted(maps.Keys(days))); err != nil {
		return err
	}
	infos := slices.SortedFunc(maps.Keys(files), func(a, b parquetfile.Info) int { return strings.Compare(a.Name(), b.Name()) })
	var sizes []int64
	for _, info := range infos {
		sizes = append(sizes, sizeOfStreams(files[info]))
	}
	written := make([][]parquetfile.Info, len(infos))
	err := workers.share(ctx, sizes, func(ctx context.Context, i int) (err error) {
		out := parquetfile.NewMultiWriter(a.dir, fmt.Sprint(partName, i, "-"))
		defer out.Abort()
		written[i], err = a.writeFile(ctx, workers, out, infos[i], files[infos[i]])
		return err
	})
	if err != nil {
		return err
	}
	return a.listFiles(slices.Concat(written...))
}

// streamsByFile counts the streams first: a large cluster's take megabytes, and growing lists would take five times that.
func (a *archive) streamsByFile(number uint64, segment *journal.Segment) map[parquetfile.Info][]journal.Stream {
	fileOf := func(stream *journal.Stream) parquetfile.Info {
		return parquetfile.Info{Set: stream.Schema.Set, From: stream.Day.Start(), Interval: stream.Interval, First: number, Last: number}
	}
	counts := map[parquetfile.Info]int{}
	for stream := range segment.Streams {
		counts[fileOf(&stream)]++
	}
	files := map[parquetfile.Info][]journal.Stream{}
	for info, count := range counts {
		if a.manifest.setWrites(info.Set, Parquet) {
			files[info] = make([]journal.Stream, 0, count)
		}
	}
	for stream := range segment.Streams {
		if info := fileOf(&stream); files[info] != nil {
			files[info] = append(files[info], stream)
		}
	}
	return files
}

func sizeOfStreams(streams []journal.Stream) (bytes int64) {
	for i := range streams {
		bytes += int64(streams[i].Size())
	}
	return bytes
}

// nodeQuantiles returns up to parts-1 names, in order, that split streams into ranges with about as many nodes.
func nodeQuantiles(streams []journal.Stream, parts int) (names []string) {
	if parts == 1 {
		return nil
	}
	nodes := make([]string, len(streams))
	for i := range streams {
		nodes[i] = streams[i].Node
	}
	slices.Sort(nodes)
	for i := 1; i < parts; i++ {
		names = append(names, nodes[i*len(nodes)/parts])
	}
	return slices.Compact(names)
}

// listFiles adds a segment's files to the catalog, and removes any others that stand for the same rows. Those are from a longer
// version of the segment, if a snapshot that had only its beginning has been copied over the store.
func (a *archive) listFiles(written []parquetfile.Info) error {
	var stale []string
	for _, file := range written {
		present, err := file.Partition().List(a.dir)
		if err != nil {
			return err
		}
		for _, other := range present {
			if other.Level == 0 && other.First == file.First && other.Interval == file.Interval && !slices.Contains(namesOf(written), other.Name()) {
				stale = append(stale, other.Name())
			}
		}
	}
	if err := a.writer.files.Update(a.dir, entriesOf(written), stale); err != nil {
		return err
	}
	for _, name := range stale {
		if err := a.dir.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

func (a *archive) writeFile(ctx context.Context, workers *workers, out *parquetfile.MultiWriter, info parquetfile.Info, streams []journal.Stream,
) ([]parquetfile.Info, error) {
	var schema *metric.Schema
	seen := map[*metric.Schema]bool{}
	for _, stream := range streams {
		if !seen[stream.Schema] {
			seen[stream.Schema], schema = true, schema.Union(stream.Schema)
		}
	}
	ranges := nodeRanges(schema, nodeQuantiles(streams, workers.partsFor(sizeOfStreams(streams), len(schema.Metrics))))
	err := workers.fill(ctx, out, len(ranges), 0, func(ctx context.Context, i int, part *parquetfile.Part) error {
		rows := merge.Merge(journal.Sources(streams, ranges[i]))
		return merge.Each(ctx, rows, func(series *metric.Series) error { return part.Write(info, series) })
	})
	if err != nil {
		return nil, err
	}
	files, err := out.Commit()
	a.writer.mu.Lock()
	defer a.writer.mu.Unlock()
	for _, file := range files {
		a.writer.changed[file.Partition()] = time.Now()
	}
	return files, err
}
