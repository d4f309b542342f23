package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

// mergeJob is the merge of some consecutive files of a partition. It changes nothing of its compactor.
type mergeJob struct {
	*compactor
	inputs []parquetfile.Info
	output parquetfile.Info
	// ranges select the parts that can be merged side by side. Reading one takes memory.
	ranges []*merge.Selection
	memory int64
	// combine makes one row of those that stand for the same window.
	combine func(merge.Source) merge.Source
	// rolledUp is the schema by which raw rows are rolled up on the way, or nil if they are not.
	rolledUp *metric.Schema
}

// planMerge fails if the disk has no room for a merged copy of the files.
func (c *compactor) planMerge(files []parquetfile.Info, workers *workers) (*mergeJob, error) {
	schema, known, err := c.columnsOf(files)
	if err != nil {
		return nil, err
	}
	info := files[0]
	info.Last, info.Part = files[len(files)-1].Last, 0
	info.Level = 1 + slices.MaxFunc(files, func(a, b parquetfile.Info) int { return a.Level - b.Level }).Level
	job := &mergeJob{compactor: c, inputs: files, output: info, combine: func(rows merge.Source) merge.Source { return rows }}
	columns := len(schema.Metrics)
	switch _, isSums := summedSet(info.Set); {
	case isSums:
		schema = rollup.Stored().SumSchema(known.Set)
		job.combine = func(rows merge.Source) merge.Source { return rollup.CombineSums(known.Set, rows, info.Window) }
	case info.Window > 0:
		layout := rollup.NewLayout(presentIn(known, schema), rollup.Stored())
		schema = layout.Partial
		job.combine = func(rows merge.Source) merge.Source { return layout.Combine(rows, info.Window) }
	case info.Level == 1 && hasRollUps(known):
		job.rolledUp = withKindsOf(known, schema)
		columns += len(rollup.Windows()) * len(rollup.NewLayout(job.rolledUp, rollup.Stored()).Partial.Metrics)
	}

	total, largest := c.sizeOf(files)
	for _, file := range files {
		job.memory += file.BlockBytes(len(schema.Metrics))
	}
	if free, err := c.dir.Free(); err == nil && free < total {
		return nil, fmt.Errorf("compacting %s needs %s, and %s are free", c.dir.Path(info.Partition().Directory()), units.Size(total), units.Size(free))
	}
	var names []string
	if parts := workers.partsFor(total, columns); parts > 1 && job.memory*int64(parts) <= readingMemory {
		names, err = parquetfile.NodeQuantiles(c.dir, largest, parts)
	}
	job.ranges = nodeRanges(schema, names)
	return job, err
}

// sizeOf returns the bytes of some files, and the largest of them.
func (c *compactor) sizeOf(files []parquetfile.Info) (total int64, largest parquetfile.Info) {
	most := int64(-1)
	for _, file := range files {
		size, _ := disk.Size(c.dir, file.Name()) // reading it reports the error
		if size > most {
			largest, most = file, size
		}
		total += size
	}
	return total, largest
}

// copyRows merges one of the ranges.
func (j *mergeJob) copyRows(ctx context.Context, i int, out *parquetfile.Part) error {
	var folders []folder
	if j.rolledUp != nil {
		folders = newFolders(j.rolledUp, j.config.Sums, func(windows merge.Batch) error {
			return out.WriteBatch(rollUpInfo(j.output, windows.Rows, j.watermarks), windows)
		})
	}
	var sources []merge.Source
	for _, file := range j.inputs {
		sources = append(sources, parquetfile.Read(j.dir, file, j.ranges[i]))
	}
	pace := throttle{j.compactor, time.Now()}
	return foldAll(ctx, j.combine(merge.Merge(sources)), folders, func(series *metric.Series) error {
		pace.wait()
		return out.Write(j.output, series)
	})
}

// foldAll gives each series to visit and then to the folders, and closes those.
func foldAll(ctx context.Context, rows merge.Source, folders []folder, visit func(*metric.Series) error) error {
	err := merge.Each(ctx, rows, func(series *metric.Series) error {
		err := visit(series)
		for i := 0; i < len(folders) && err == nil; i++ {
			err = folders[i].AddRaw(series)
		}
		return err
	})
	for i := 0; i < len(folders) && err == nil; i++ {
		err = folders[i].Close()
	}
	return err
}

// columnsOf returns the union of the files' columns, and their set's schema in the manifest.
func (c *compactor) columnsOf(files []parquetfile.Info) (schema, known *metric.Schema, err error) {
	schema, err = unionOf(c.dir, files)
	if err != nil {
		return nil, nil, err
	}
	known = ownerOf(c.sets, schema.Set)
	if known == nil || c.setsAsOf < files[len(files)-1].Last {
		m, err := readManifest(c.dir)
		if err != nil {
			return nil, nil, err
		}
		c.sets, c.setsAsOf, known = m.Sets, m.Archived, ownerOf(m.Sets, schema.Set)
	}
	if known == nil {
		return nil, nil, errUnknownSet(c.dir, files[0])
	}
	return schema, known, nil
}

// unionOf returns all columns of some files.
func unionOf(dir disk.Dir, files []parquetfile.Info) (schema *metric.Schema, _ error) {
	for _, file := range files {
		more, err := parquetfile.Schema(dir, file)
		if err != nil {
			return nil, err
		}
		schema = schema.Union(more)
	}
	return schema, nil
}

func errUnknownSet(dir disk.Dir, file parquetfile.Info) error {
	return damage.Errorf(dir, "%s belongs to no set that the store's manifest has", dir.Path(file.Name()))
}

// presentIn returns the metrics of known that some files have.
func presentIn(known, files *metric.Schema) *metric.Schema {
	present := &metric.Schema{Set: known.Set}
	for i, at := range known.Positions(files) {
		if at >= 0 {
			present.Metrics = append(present.Metrics, known.Metrics[i])
		}
	}
	return present
}

// withKindsOf returns the columns of some files with the kinds that queries will take them for.
func withKindsOf(known, files *metric.Schema) *metric.Schema {
	schema := &metric.Schema{Set: files.Set, Metrics: slices.Clone(files.Metrics)}
	for i, at := range files.Positions(known) {
		if at >= 0 {
			schema.Metrics[i].Kind, schema.Metrics[i].Slack = known.Metrics[at].Kind, known.Metrics[at].Slack
		}
	}
	return schema
}

// folder makes roll-ups of raw rows.
type folder interface {
	AddRaw(*metric.Series) error
	Close() error
}

// rollUpInfo returns the file for some windows of a raw file. All roll-ups made for one Target have the same range
// of segments in their names.
func rollUpInfo(raw parquetfile.Info, windows *metric.Series, m watermarks) parquetfile.Info {
	info, day := raw, journal.DayOf(windows.Times[0])
	info.Set, info.Window, info.From = windows.Schema.Set, windows.Interval, day.Start()
	info.First, info.Last = m.Rolled+1, m.Target
	// A day's last window ends on the next, which has raw files of its own.
	info.Part = 2*int(raw.First-info.First) + int(day-raw.Partition().Day)
	return info
}

// newFolders returns those that make the roll-ups of raw rows, and of their sums.
func newFolders(schema *metric.Schema, sums func(*metric.Schema) Summer, write func(windows merge.Batch) error) []folder {
	folders := []folder{rollup.NewLayout(schema, rollup.Stored()).NewStoredFolder(write)}
	if sums == nil {
		return folders
	}
	if summer := sums(schema); summer != nil {
		writeOne := func(windows *metric.Series) error { return write(merge.Batch{Rows: windows}) }
		folders = append(folders, rollup.NewSumFolder(schema.Set, summer, writeOne))
	}
	return folders
}
