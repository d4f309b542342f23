package store

import (
	"context"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
	"strobe/store/internal/merge"
	"strobe/store/internal/notes"
	"strobe/store/internal/parquetfile"
)

// partName lies outside parquet/, so that no reader meets half a file.
const partName = "state/parquet.part"

// archive moves finished segments into Parquet files, the job index and the
// manifest. Each step can be repeated with the same result, and the manifest
// comes last, so a crash leaves nothing to clean up.
type archive struct {
	dir      disk.Dir
	manifest *manifest
	ledger   *ledger.Ledger
}

func openArchive(dir disk.Dir) (output, error) {
	m, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	positions, err := readPositions(dir)
	return &archive{dir: dir, manifest: m, ledger: ledger.New(positions, m.Running)}, err
}

func (a *archive) Through() uint64 { return a.manifest.Archived }

func (*archive) Follow(uint64, int64) error { return nil }

func (a *archive) Complete(ctx context.Context, number uint64) error {
	segment, _, err := readSegment(a.dir, number, false)
	if err != nil {
		return err
	}
	m := a.manifest
	if !m.writes(Parquet) {
		a.keep(number, segment)
	} else if err := a.writeParquet(ctx, number, segment); err != nil {
		_ = a.dir.Remove(partName) // on a full disk, the journal needs the room more
		return err
	}
	if err := notes.Write(a.dir, number, segment.Notes); err != nil {
		return err
	}
	if err := notes.Expire(a.dir, oldestRevisable()); err != nil {
		return err
	}
	var jobs jobindex.Changes
	jobs.Add(segment, a.ledger.Apply(segment))
	if err := jobindex.Append(a.dir, m.JobFiles, jobs); err != nil {
		return err
	}
	if err := disk.ReplaceJSON(a.dir, positionsName, a.ledger.Positions()); err != nil {
		return err
	}
	m.learn(segment)
	m.Archived, m.Running = number, a.ledger.OpenSpans()
	return disk.ReplaceJSON(a.dir, manifestName, m)
}

// keep leaves a segment in the journal for queries, which do not read CSV.
func (a *archive) keep(number uint64, segment *journal.Segment) {
	var days []journal.Day
	for _, stream := range segment.Streams {
		days = append(days, stream.Day)
	}
	if slices.Sort(days); len(days) > 0 {
		a.manifest.Kept = append(a.manifest.Kept, keptSegment{Number: number, Days: slices.Clone(slices.Compact(days))})
	}
}

// partition is what the rows of one Parquet file have in common.
type partition struct {
	set      string
	day      journal.Day
	interval time.Duration
}

func partitions(segment *journal.Segment) map[partition][]*journal.Stream {
	streams := map[partition][]*journal.Stream{}
	for _, stream := range segment.Streams {
		key := partition{stream.Schema.Set, stream.Day, stream.Interval}
		streams[key] = append(streams[key], stream)
	}
	return streams
}

func (a *archive) writeParquet(ctx context.Context, number uint64, segment *journal.Segment) error {
	for key, streams := range partitions(segment) {
		if err := ctx.Err(); err != nil {
			return err
		}
		var schema *metric.Schema
		seen := map[*metric.Schema]bool{}
		for _, stream := range streams {
			if !seen[stream.Schema] {
				seen[stream.Schema], schema = true, schema.Union(stream.Schema)
			}
		}
		rows := merge.Merge(journal.Sources(streams, merge.All(schema)))
		from, to, err := parquetfile.Write(a.dir, partName, schema, key.interval, rows)
		if err != nil {
			return err
		}
		info := parquetfile.Info{Set: key.set, From: from, To: to, Interval: key.interval, First: number, Last: number}
		if err := a.dir.Rename(partName, info.Name()); err != nil {
			return err
		}
	}
	return nil
}
