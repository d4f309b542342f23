package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

const (
	// Segments are rolled up once there are fanIn, or after rollEvery flush intervals.
	fanIn, mostInputs = 16, 32
	rollEvery         = 6
	// settleAfter is how many flush intervals without a new file make a day count as over.
	settleAfter = 12

	// A file is left out of compaction once its faults weigh this much. Bad bytes
	// do so at once, and an I/O error, which may pass, weighs 1.
	damagedWeight = 5
)

var errLeftOut = errors.New("a damaged file is left out")

// compactOnce does the most urgent step that is due, if there is one.
func (u *upkeep) compactOnce(ctx context.Context, everything bool) (progressed bool, err error) {
	archived := u.progress.of(archiveOutput)
	u.arrivals.moveTo(u.unsettled)
	waiting := max(archived, u.marks.Rolled) - u.marks.Rolled
	overdue := everything || time.Since(u.lastRolled) >= rollEvery*u.config.FlushInterval
	if u.marks.Target > u.marks.Rolled || waiting >= fanIn || waiting > 0 && overdue {
		return true, u.rollUp(ctx, u.marks.Rolled+min(waiting, mostInputs))
	}
	for shelf, touched := range u.unsettled {
		settled := everything || time.Since(touched) >= settleAfter*u.config.FlushInterval
		if !settled && u.examined[shelf].Equal(touched) {
			continue
		}
		files, err := u.chooseFiles(shelf, settled)
		if err != nil {
			return false, err
		} else if files != nil {
			return true, u.rewrite(ctx, files)
		}
		u.examined[shelf] = touched
		if settled && !u.awaitsRollUp(shelf) {
			delete(u.unsettled, shelf)
			delete(u.examined, shelf)
		}
	}
	return false, nil
}

func (u *upkeep) awaitsRollUp(shelf parquetfile.Shelf) bool {
	files, err := shelf.List(u.dir)
	return err != nil || slices.ContainsFunc(files, func(f parquetfile.Info) bool { return f.Last > u.marks.Rolled })
}

// rollUp merges the archive's files up to a segment, and rolls their rows up on the way.
func (u *upkeep) rollUp(ctx context.Context, target uint64) error {
	if u.marks.Target <= u.marks.Rolled {
		if err := u.mark(func(m *marks) { m.Target, m.Busy = target, true }); err != nil {
			return err
		}
	}
	for _, shelf := range slices.Collect(maps.Keys(u.unsettled)) {
		if shelf.Window > 0 {
			continue
		}
		files, err := shelf.List(u.dir)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(f parquetfile.Info) bool { return f.Last <= u.marks.Rolled || f.Last > u.marks.Target })
		for _, sequence := range sequences(files) {
			for _, run := range splitAt(sequence, func(f parquetfile.Info) bool { return f.Level > 0 || u.isDamaged(f) }) {
				if err := u.rewrite(ctx, run); err != nil {
					return err
				}
			}
		}
	}
	u.lastRolled = time.Now()
	clear(u.examined)
	return u.mark(func(m *marks) { m.Rolled = m.Target })
}

func (u *upkeep) isDamaged(file parquetfile.Info) bool { return u.faults[file.Name()] >= damagedWeight }

// rewrite replaces files that follow each other on a shelf with one.
func (u *upkeep) rewrite(ctx context.Context, files []parquetfile.Info) error {
	if err := u.mark(func(m *marks) { m.Busy = true }); err != nil {
		return err
	}
	out := parquetfile.NewShelver(u.dir, workDir+"/")
	out.Thorough = u.thorough
	defer out.Abandon()
	if err := u.copyRows(ctx, files, out); err != nil {
		return u.blame(err)
	}
	written, err := out.Place()
	if err != nil {
		return err
	}
	for _, file := range written {
		if file.Window > 0 && files[0].Window == 0 {
			u.unsettled[file.Shelf()] = time.Now()
		}
	}
	now, err := files[0].Shelf().List(u.dir)
	if err != nil {
		return err
	}
	return u.retireReplaced(now)
}

// blame notes which file, if any, an error came from.
func (u *upkeep) blame(err error) error {
	var failure *parquetfile.Error
	if !errors.As(err, &failure) {
		return err
	}
	weight := damagedWeight
	if system := new(fs.PathError); errors.As(err, &system) {
		weight = 1
		if !errors.Is(err, syscall.EIO) {
			return err // such as too many open files, which says nothing of this one
		}
	}
	u.faults[failure.Info.Name()] += weight
	if !u.isDamaged(failure.Info) {
		return err
	}
	u.log.Error("a file is damaged, and is left out of compaction and roll-ups; restore it from a backup, or remove it", "error", err)
	return errLeftOut
}

func (u *upkeep) copyRows(ctx context.Context, files []parquetfile.Info, out *parquetfile.Shelver) error {
	info := files[0]
	info.Last, info.Part = files[len(files)-1].Last, 0
	info.Level = 1 + slices.MaxFunc(files, func(a, b parquetfile.Info) int { return a.Level - b.Level }).Level
	schema, known, err := u.columnsOf(files)
	if err != nil {
		return err
	}
	var layout *rollup.Layout
	if info.Window > 0 {
		layout = rollup.NewLayout(presentIn(known, schema), true)
		schema = layout.Partial
	}
	var sources []merge.Source
	for _, file := range files {
		sources = append(sources, parquetfile.Read(u.dir, file, merge.All(schema)))
	}
	rows := merge.Merge(sources)
	var folder *rollup.Folder
	if info.Window > 0 {
		rows = layout.Combine(rows, info.Window)
	} else if info.Level == 1 && hasRollUps(known) {
		folder = u.newFolder(info, withKindsOf(known, schema), out)
	}
	pace := breather{u, time.Now()}
	for series, err := range rows {
		pace.breathe()
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = out.Write(info, series)
		}
		if err == nil && folder != nil {
			err = folder.AddRaw(series)
		}
		if err != nil {
			return err
		}
	}
	if folder != nil {
		return folder.Close()
	}
	return nil
}

// columnsOf returns those of some files, and those of their set. It fails if
// there is no room to write the files again.
func (u *upkeep) columnsOf(files []parquetfile.Info) (schema, known *metric.Schema, err error) {
	var total int64
	for _, file := range files {
		more, err := parquetfile.Schema(u.dir, file)
		if err != nil {
			return nil, nil, err
		}
		size, _ := disk.Size(u.dir, file.Name()) // it has just been read
		schema, total = schema.Union(more), total+size
	}
	if free, err := u.dir.Free(); err == nil && free < total {
		return nil, nil, fmt.Errorf("compacting %s needs %s, and %s are free", u.dir.Path(files[0].Shelf().Directory()), units.Size(total), units.Size(free))
	}
	known = u.sets[schema.Set]
	if known == nil || u.setsAsOf < files[len(files)-1].Last {
		m, err := readManifest(u.dir)
		if err != nil {
			return nil, nil, err
		}
		u.sets, u.setsAsOf, known = m.Sets, m.Archived, m.Sets[schema.Set]
	}
	if known == nil {
		return nil, nil, errUnknownSet(u.dir, files[0])
	}
	return schema, known, nil
}

func errUnknownSet(dir disk.Dir, file parquetfile.Info) error {
	return fmt.Errorf("%s belongs to no set that the store's manifest has; move it away", dir.Path(file.Name()))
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

// newFolder returns one that writes the roll-ups of a raw file. All roll-ups
// made for one target have the same segments in their names.
func (u *upkeep) newFolder(raw parquetfile.Info, schema *metric.Schema, out *parquetfile.Shelver) *rollup.Folder {
	info := raw
	info.First, info.Last = u.marks.Rolled+1, u.marks.Target
	return rollup.NewLayout(schema, true).NewFolder(func(rows *metric.Series) error {
		day := journal.DayOf(rows.Times[0])
		// A day's last window ends on the next, which has raw files of its own.
		info.Window, info.From, info.Part = rows.Interval, day.Start(), 2*int(raw.First-info.First)+int(day-raw.Shelf().Day)
		return out.Write(info, rows)
	}, rollup.Windows()...)
}
