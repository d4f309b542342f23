package store

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/redact"
	"strobe/store/internal/rollup"
)

const (
	// erasedName is a file that is being rewritten. Backups pass over it.
	erasedName = "state/.erased"
	// queriesEndWithin is how long a replaced job log stays for the queries that are running, though it has names.
	queriesEndWithin = 2 * time.Second
)

// fileEraser is one pass over the store's files.
type fileEraser struct {
	*eraser
	// manifest is as it was when the last segment that may have names had been archived.
	manifest *manifest
	// renamed has, by reduced set, the instances that the file in hand loses.
	renamed map[string]map[string]bool
}

func (e *eraser) eraseFiles(ctx context.Context) error {
	if err := e.learnRuns(ctx); err != nil {
		return err
	}
	if err := e.seal(ctx, e.ownConsumers()...); err != nil {
		return err
	}
	m, err := readManifest(e.dir)
	if err != nil {
		return err
	}
	f := fileEraser{e, m, map[string]map[string]bool{}}
	// A step that fails, as on a damaged file, does not keep the others from theirs.
	return errors.Join(f.eraseJobs(ctx), f.eraseJournal(ctx), f.eraseRows(ctx), f.dropReplacedLogs(ctx))
}

func (f *fileEraser) eraseJobs(ctx context.Context) error {
	return f.rewriteJobs(ctx, func(m *manifest) (_ *jobindex.Expiry, err error) {
		open, err := m.openSpans(f.dir)
		if err != nil {
			return nil, err
		}
		for i, span := range journal.UnpackSpans(open) {
			f.redactor.Span(&span)
			open[i] = journal.PackSpan(span)
		}
		m.Running = encodeRunning(open)
		m.JobFiles, err = jobindex.Redact(ctx, f.dir, m.JobFiles, f.redactor)
		f.dropLogsAt = time.Now()
		if !f.config.noCompaction {
			f.dropLogsAt = f.dropLogsAt.Add(f.scaled(queriesEndWithin))
		}
		return nil, errors.Join(err, removeParts(f.dir))
	})
}

func (f *fileEraser) dropReplacedLogs(ctx context.Context) error {
	if !wake.Sleep(ctx, time.Until(f.dropLogsAt)) {
		return ctx.Err()
	}
	return f.dropOldLogs(ctx)
}

// eraseJournal does the segments that stay for queries or for outputs. Anybody may remove one, so all stand still.
func (f *fileEraser) eraseJournal(ctx context.Context) error {
	numbers, err := journal.List(f.dir)
	// An output may take long to come to its gate, and the archive is not to wait for that.
	followers := slices.Concat(slices.Sorted(maps.Keys(f.backlog.inUse)), f.ownConsumers())
	for _, number := range numbers {
		if number > f.manifest.Archived || ctx.Err() != nil {
			break
		}
		err = errors.Join(err, f.withoutCompactor(func() error { return f.eraseSegment(ctx, number, followers) }))
	}
	return errors.Join(err, ctx.Err())
}

func (f *fileEraser) eraseSegment(ctx context.Context, number uint64, followers []string) error {
	name := journal.Name(number)
	data, err := disk.ReadFile(f.dir, name)
	if err != nil {
		return disk.IgnoreNotExist(err)
	}
	data, err = journal.Redact(data, f.redactor, f.noteRenamed)
	if err != nil {
		return damaged(f.dir, number, err)
	} else if data == nil {
		return nil
	}
	if err := errors.Join(f.dropMergeStates(ctx), disk.WriteFile(f.dir, erasedName, data)); err != nil {
		return err
	}
	return f.gates.pause(ctx, followers, func() error {
		if exists, err := disk.Exists(f.dir, name); !exists {
			return errors.Join(err, f.dir.Remove(erasedName))
		}
		return f.dir.Rename(erasedName, name)
	})
}

func (f *fileEraser) withoutCompactor(work func() error) error {
	f.compactorWanted.Store(true)
	f.compactor.working.Lock()
	f.compactorWanted.Store(false)
	defer f.compactor.working.Unlock()
	return work()
}

// eraseRows takes a set at a time. The compactor waits meanwhile, as it would carry names from a file that has yet to be done to a new one.
func (f *fileEraser) eraseRows(ctx context.Context) (err error) {
	for _, set := range slices.Sorted(maps.Keys(f.manifest.Sets)) {
		if schema := f.manifest.Sets[set]; redact.RuleOf(schema) != nil {
			err = errors.Join(err, f.withoutCompactor(func() error { return f.eraseSet(ctx, schema) }))
		}
	}
	return errors.Join(err, f.withoutCompactor(func() error { return f.dir.Remove(workDir) }))
}

func (f *fileEraser) eraseSet(ctx context.Context, schema *metric.Schema) (failures error) {
	walk := func(directory string, erase func(name string) error) {
		err := disk.Walk(f.dir, directory, func(name string, _ int64) error {
			failures = errors.Join(failures, erase(name))
			return ctx.Err()
		})
		failures = errors.Join(failures, err)
	}
	for _, directory := range parquetDirectories(schema.Set) {
		walk(directory, func(name string) error { return f.eraseParquet(ctx, name, schema) })
	}
	csvErr := csvlog.EachFile(f.dir, func(name string, _ metric.Time) error {
		if strings.HasPrefix(name, "csv/"+schema.Set+"/") {
			failures = errors.Join(failures, f.gates.pause(ctx, []string{csvOutput}, func() error { return f.eraseCSV(ctx, name, schema) }))
		}
		return ctx.Err()
	})
	return errors.Join(failures, csvErr)
}

func (f *fileEraser) eraseCSV(ctx context.Context, name string, schema *metric.Schema) error {
	keys := len(metric.KeyColumns())
	rewrite, err := csvlog.NewRewrite(ctx, f.dir, name, erasedName, func(header []string) csvlog.Edit {
		const atTime, atInstance, atJob = 0, 2, 3
		columns := &metric.Schema{Set: schema.Set, Reduces: schema.Reduces}
		for _, name := range header[keys:] {
			m := metric.Metric{Name: name}
			if at := schema.Index(name); at >= 0 {
				m = schema.Metrics[at]
			}
			columns.Metrics = append(columns.Metrics, m)
		}
		rule := redact.RuleOf(columns)
		return func(fields []string) (bool, error) {
			var tick metric.Time
			if err := tick.UnmarshalText([]byte(fields[atTime])); err != nil || rule == nil {
				return false, err
			}
			row := redact.Row{Instance: fields[atInstance], Job: fields[atJob], When: metric.Period{From: tick, To: tick}}
			for _, column := range rule.Columns {
				row.Cells = append(row.Cells, fields[keys+column])
			}
			changed := f.redactRow(schema, rule, &row)
			fields[atInstance] = row.Instance
			for i, column := range rule.Columns {
				fields[keys+column] = row.Cells[i]
			}
			return changed, nil
		}
	})
	if err != nil || rewrite == nil {
		return err
	}
	if err := f.dropMergeStates(ctx); err != nil {
		return err
	}
	return rewrite.Commit(&f.files)
}

func (f *fileEraser) redactRow(schema *metric.Schema, rule *redact.Rule, row *redact.Row) (changed bool) {
	instance := row.Instance
	changed = f.redactor.Row(rule, row)
	if row.Instance != instance {
		f.noteRenamed(schema.Set, instance)
	}
	return changed
}

func (f *fileEraser) noteRenamed(set, instance string) {
	if schema := f.manifest.Sets[set]; schema == nil || schema.Reduces.Set == "" {
		return
	}
	if f.renamed[set] == nil {
		f.renamed[set] = map[string]bool{}
	}
	f.renamed[set][instance] = true
}

// dropMergeStates must come before the file in hand is replaced, since only that says which instances to look for.
func (f *fileEraser) dropMergeStates(ctx context.Context) (err error) {
	for set, instances := range f.renamed {
		err = errors.Join(err, f.gates.pause(ctx, []string{archiveOutput}, func() error {
			return mergestate.DropMentioning(f.dir, set, slices.Collect(maps.Keys(instances)))
		}))
	}
	clear(f.renamed)
	return err
}

// setAsideWithNames returns what repairs have set aside, but for the files of sets that can name no user.
func setAsideWithNames(dir disk.Dir, m *manifest) (names []string, err error) {
	err = disk.Walk(dir, asideDir, func(name string, _ int64) error {
		schema := ownerOf(m.Sets, path.Base(path.Dir(path.Dir(name))))
		if _, isOfRows := journal.ParseDirectory(path.Base(path.Dir(name))); !isOfRows || schema == nil || redact.RuleOf(schema) != nil {
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// parquetDirectories returns all that may hold a set's rows, roll-ups and sums.
func parquetDirectories(set string) (directories []string) {
	for _, window := range tiers() {
		for _, name := range []string{set, set + rollup.SumSuffix} {
			directory := path.Join(parquetfile.Root(window), name)
			directories = append(directories, directory, path.Join(parquetfile.RetiredDir, directory))
		}
	}
	return directories
}
