package store

import (
	"errors"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

// liveRows returns the selected rows of some streams of a live segment. If the archive takes the segment meanwhile and
// its file can no longer be read, as happens over NFS, the rest of the nodes come from the files that were made of it.
// Those also have the rows that it has gained since the Reader was made.
func (p *planner) liveRows(segment *journal.Segment, streams []journal.Stream, selection *merge.Selection) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		var given string
		for series, err := range merge.Merge(journal.Sources(streams, selection)) {
			if errors.Is(err, journal.ErrRemoved) {
				rest := *selection
				rest.FromNode = max(rest.FromNode, given+"\x00")
				p.archivedRows(segment.File().Number(), streams, &rest)(yield)
				return
			}
			if err == nil {
				given = series.Node
			}
			if !yield(series, err) {
				return
			}
		}
	}
}

// archivedRows returns rows from the files that the archive has made of some streams of a segment.
func (p *planner) archivedRows(number uint64, streams []journal.Stream, selection *merge.Selection) merge.Source {
	files, err := filesOfSegment(p.dir, number, streams)
	if err != nil {
		return func(yield func(*metric.Series, error) bool) { yield(nil, err) }
	}
	var sources []merge.Source
	for _, file := range files {
		sources = append(sources, parquetfile.Read(p.dir, file, selection))
	}
	return merge.Merge(sources)
}

// filesOfSegment fails if some may have been deleted.
func filesOfSegment(dir disk.Dir, number uint64, streams []journal.Stream) (files []parquetfile.Info, _ error) {
	listed := map[journal.Day]bool{}
	for i := range streams {
		stream := &streams[i]
		if !listed[stream.Day] {
			all, err := parquetfile.Partition{Set: stream.Schema.Set, Day: stream.Day}.ListWithRetired(dir)
			if err != nil {
				return nil, err
			}
			all = slices.DeleteFunc(all, func(f parquetfile.Info) bool { return f.Level > 0 || f.First != number })
			files, listed[stream.Day] = append(files, parquetfile.Current(all)...), true
		}
		holds := func(f parquetfile.Info) bool { return f.Interval == stream.Interval && f.Partition().Day == stream.Day }
		if !slices.ContainsFunc(files, holds) {
			return nil, errStale
		}
	}
	saved, err := readWatermarks(dir)
	if err == nil && saved.Purged >= number {
		err = errStale
	}
	return files, err
}

// keptRows parses an archived segment only once its rows of some days are asked for.
func keptRows(dir disk.Dir, kept keptSegment, selection *merge.Selection, first, last journal.Day) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		file := journal.NewFile(dir, kept.Number)
		defer file.Release()
		segment, err := readKept(dir, kept, file)
		if err != nil {
			yield(nil, err)
			return
		}
		merge.Merge(journal.Sources(segment.Select(selection, first, last), selection))(yield)
	}
}
