package store

// This file repairs the files that describe the store: from their spares, or else from the files that they describe.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
	"strobe/store/internal/mergestate"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
	"strobe/store/internal/statefile"
)

func isBadSector(err error) bool { return errors.Is(err, syscall.EIO) }

// repairState leaves each state file sound or absent.
func (r *repairer) repairState() error {
	paired := pairedFiles()
	// Each segment saves both of these, so both are wrong if state/ was lost or replaced as a whole.
	isWrong := func(name string) bool { return damage.Is(statefile.Load(r.dir, name, paired[name]())) }
	r.progress.StateLost = r.progress.StateLost || isWrong(positionsName) && isWrong(inventoryName) && !r.hasLaterMergeStates()
	for _, name := range slices.Sorted(maps.Keys(paired)) {
		if err := r.repairPaired(name, paired[name]()); err != nil {
			return err
		}
	}
	keys, err := catalog.Keys(r.dir)
	for _, key := range keys {
		_, fault := catalog.Read(r.dir, key)
		err = cmp.Or(err, r.discardIfDamaged(path.Join(catalog.Dir, key), fault, "listing the files that exist"))
	}
	_, fault := readHolds(r.dir)
	if err := cmp.Or(err, r.discardIfDamaged(backlogName, fault, "the root writes it again")); err != nil {
		return err
	}
	return eachBrokenJSON(r.dir, func(name string) error { return r.discard(name, "going on without it") })
}

// hasLaterMergeStates reports whether state/ has merge states that are newer than its positions. A backup has then been
// copied over it, and not put in its place, which removes none of them.
func (r *repairer) hasLaterMergeStates() bool {
	var stale, spare savedPositions
	// A file that cannot be read leaves 0, which proves nothing.
	text, _ := statefile.Read(r.dir, positionsName)
	_ = statefile.Parse(r.dir, positionsName, text, &stale)
	_ = statefile.Parse(r.dir, positionsName, statefile.SoundSpare(r.dir, positionsName), &spare)
	last := mergestate.LastSegment(r.dir)
	// A backup may have some of the segment that was being archived.
	return last > 0 && last == spare.Through || stale.Through > 0 && last > stale.Through+1
}

func (r *repairer) repairPaired(name string, value any) error {
	fault := statefile.Load(r.dir, name, value)
	if name == manifestName {
		_, fault = readManifest(r.dir)
	}
	spare := statefile.SoundSpare(r.dir, name)
	if damage.Is(fault) && spare != nil {
		r.standIn(name, statefile.Spare(name))
		return r.change(name+" is damaged, missing or out of date; restoring it from its spare", func() error {
			if err := r.keepAside(name); err != nil {
				return err
			}
			return disk.Replace(r.dir, name, spare)
		})
	}
	if err := r.discardIfDamaged(statefile.Spare(name), statefile.VerifySpare(r.dir, name), "copying it again"); err != nil {
		return err
	}
	if exists, _ := disk.Exists(r.dir, name); !exists && damage.Is(fault) {
		return nil
	}
	if damage.Is(fault) && name == decisionsName {
		r.lose("the renames and retirements of nodes; give them again with `strobe node`")
	}
	return r.discardIfDamaged(name, fault, "it has no spare")
}

func (r *repairer) standIn(name, other string) {
	if r.DryRun {
		r.standIns[name] = other
	}
}

// discardIfDamaged returns a fault that is no damage.
func (r *repairer) discardIfDamaged(name string, fault error, then string) error {
	if !damage.Is(fault) {
		return fault
	}
	return r.discard(name, then)
}

func (r *repairer) discard(name, then string) error {
	r.standIn(name, "")
	return r.change(fmt.Sprintf("%s is damaged; setting it aside, and %s", name, then), func() error { return r.setAside(name) })
}

// repairManifest makes the manifest agree with what has been archived. The later steps repair what it then lists.
func (r *repairer) repairManifest() error {
	exists, err := disk.Exists(r.dir, manifestName)
	r.manifest = newManifest()
	if exists {
		r.manifest, err = readManifest(r.dir)
	}
	if err != nil {
		return err
	}
	m, mark := r.manifest, readMark(r.dir)
	var positionsErr, watermarksErr error
	r.positions, positionsErr = loadPositions(r.dir)
	r.watermarks, watermarksErr = readWatermarks(r.dir)
	csv, csvErr := csvlog.ReadCheckpoint(r.dir)
	files, filesErr := parquetReach(r.dir)
	segments, listErr := journal.List(r.dir)
	if err := errors.Join(positionsErr, watermarksErr, csvErr, filesErr, listErr); err != nil {
		return err
	}
	// A manifest of another store is as good as none.
	if exists && mark.Store != "" && mark.Store != m.ID {
		exists, *m = false, *newManifest()
	}
	m.ID = cmp.Or(mark.Store, m.ID)
	before := m.Archived
	m.Archived = r.archivedThrough(exists, files, segments, csv)
	r.lastSegment = slices.Max(append(segments, before, m.Archived, files.last, r.positions.Through, csv.Through, mark.last()))
	learned, err := r.learnSets(before)
	if err != nil || exists && m.Archived == before && !learned {
		return err
	}
	if !exists {
		m.guessFormats(csv.Roll > 0, files.last > 0)
		for _, p := range r.positions.Positions {
			m.Cluster = cmp.Or(m.Cluster, p.Cluster)
		}
	}
	if !exists || m.Archived > before {
		r.lose("which jobs were running; each is listed again when its node next reports it")
		m.JobFiles, err = jobindex.Adopt(r.dir, m.JobFiles)
		if err := errors.Join(err, r.dropEndedSpans()); err != nil {
			return err
		}
	}
	m.Kept = slices.DeleteFunc(m.Kept, func(k keptSegment) bool { return k.Number > m.Archived })
	r.keepSegments(segments, before, !exists)
	return r.change(manifestName+" is missing, or of another age than the store's files; rebuilding it from them", func() error {
		if err := r.keepAside(manifestName); err != nil {
			return err
		}
		return r.saveManifest()
	})
}

// archivedThrough returns the last segment that the archive has finished, by the evidence of its files.
func (r *repairer) archivedThrough(hasManifest bool, files reach, segments []uint64, csv csvlog.Checkpoint) uint64 {
	m, through := r.manifest, r.positions.Through
	// The archive writes Parquet, the job index, the positions and the manifest, in that order, and then the segment may go.
	finished := func(number uint64) uint64 {
		if number > 0 && slices.Contains(segments, number) {
			return number - 1
		}
		return number
	}
	evidence := max(r.watermarks.Target, files.compacted, finished(through), max(files.last, 1)-1)
	if through == 0 {
		evidence = max(evidence, finished(files.last))
	}
	switch {
	case hasManifest && evidence <= m.Archived:
		// A manifest that is newer than all else would hide the segments that only it knows of.
		if known := max(evidence, through, files.last); through > 0 && known < m.Archived && len(m.Kept) == 0 && !r.hasSegmentAfter(segments, m.Archived) {
			return known
		}
		return m.Archived
	case through > 0:
		return max(evidence, through)
	case len(segments) == 0:
		return max(evidence, csv.Through)
	}
	// The first release's positions do not say how far they are, and a segment need not leave any Parquet.
	return max(evidence, segments[0]-1)
}

// hasSegmentAfter reports whether the journal, or its mark, is as new as a manifest that has archived a segment.
func (r *repairer) hasSegmentAfter(segments []uint64, archived uint64) bool {
	mark := readMark(r.dir)
	return mark.last() >= archived || slices.Contains(segments, archived+1)
}

// learnSets adds the columns of the files after a segment to the manifest, and those of sets that it lacks.
func (r *repairer) learnSets(after uint64) (learned bool, _ error) {
	m := r.manifest
	known := maps.Clone(m.Sets)
	// Raw rows come first, so a roll-up adds only the columns whose raw rows have expired.
	err := eachPartition(r.dir, func(partition parquetfile.Partition, files []parquetfile.Info) error {
		if _, isSums := summedSet(partition.Set); isSums {
			return nil
		}
		for _, file := range files {
			isWaiting, _ := disk.Exists(r.dir, journal.Name(file.Last))
			if file.Last > m.Archived && isWaiting || file.Last <= after && known[file.Set] != nil {
				continue
			}
			if file.Window == 0 && file.Interval == 0 {
				m.Imported = m.Imported.with(file.Set, partition.Day) // when it came is lost, so it is kept for the longest
			}
			schema, err := parquetfile.Schema(r.dir, file)
			if damage.Is(err) {
				continue // a later step sets it aside
			} else if err != nil {
				return err
			}
			if file.Window > 0 {
				schema = rollup.RawSchema(schema)
				schema.Metrics = slices.DeleteFunc(schema.Metrics, func(c metric.Metric) bool { return m.Sets[file.Set] != nil && m.Sets[file.Set].Index(c.Name) >= 0 })
			}
			if len(schema.Metrics) > 0 || m.Sets[file.Set] == nil {
				m.Sets[file.Set], learned = m.Sets[file.Set].Union(schema), true
			}
		}
		return r.ctx.Err()
	})
	return learned, err
}

// guessFormats serves until a root with a [store] section starts.
func (m *manifest) guessFormats(hasCSV, hasParquet bool) {
	switch {
	case hasCSV && hasParquet:
		m.Formats = []Format{Parquet, CSV}
	case hasCSV:
		m.Formats = []Format{CSV}
	}
}

// keepSegments adds the archived segments after one to Kept, if they have sets with no Parquet.
func (r *repairer) keepSegments(segments []uint64, after uint64, guessFormats bool) {
	m := r.manifest
	for _, number := range segments {
		if number <= after || number > m.Archived {
			continue
		}
		segment, _ := readSegment(r.dir, number, false) // the next step repairs it
		if segment == nil {
			continue
		}
		for _, schema := range segment.Schemas {
			if days, _ := parquetfile.Days(r.dir, 0, schema.Set); guessFormats && len(days) == 0 && m.writes(CSV) {
				if m.SetFormats == nil {
					m.SetFormats = map[string][]Format{}
				}
				m.SetFormats[schema.Set] = []Format{CSV}
			}
		}
		m.learn(segment)
		m.keep(number, segment)
	}
}

// dropEndedSpans takes those out of the manifest's running ones that the job log has closed.
func (r *repairer) dropEndedSpans() error {
	m, ended := r.manifest, map[metric.SpanKey]bool{}
	open, err := m.openSpans(r.dir)
	if err != nil {
		return err
	}
	for _, span := range open {
		ended[span.Key()] = false
	}
	err = jobindex.EachSpan(r.dir, m.JobFiles, func(span *metric.Span) {
		if _, runs := ended[span.Key()]; runs {
			ended[span.Key()] = true
		}
	})
	m.Running = encodeRunning(slices.DeleteFunc(open, func(span journal.Span) bool { return ended[span.Key()] }))
	return err
}

func (r *repairer) repairPositions() error {
	if !r.positions.areBehind(r.manifest.Archived) {
		return nil
	}
	l := ledger.New(r.positions.Positions, nil)
	segments, err := journal.List(r.dir)
	if err != nil {
		return err
	}
	for _, number := range segments {
		if number <= r.positions.Through || number > r.manifest.Archived {
			continue
		}
		if segment, err := readSegment(r.dir, number, false); err == nil {
			l.Apply(segment)
		}
	}
	r.lose("how far each node's rows are stored; a node that was running may get a gap record for rows that are there, or send its last seconds again")
	return r.change(positionsName+" is missing or out of date; rebuilding it from the journal", func() error {
		if err := r.keepAside(positionsName); err != nil {
			return err
		}
		return statefile.Save(r.dir, positionsName, savedPositions{Through: r.manifest.Archived, Positions: l.Positions()})
	})
}

func (r *repairer) repairJobs() error {
	m := r.manifest
	isWaiting := r.lastSegment > m.Archived
	faults := jobindex.Verify(r.dir, m.JobFiles)
	if len(faults) == 0 && jobindex.IsIndexed(m.JobFiles) {
		if r.progress.RebuildingJobs {
			return r.change("jobs/ has files left from being rebuilt; removing them", func() error { return jobindex.RemoveOthers(r.dir, m.JobFiles) })
		}
		if jobindex.CheckSizes(r.dir, m.JobFiles, isWaiting) == nil {
			return nil
		}
	}
	// Records past the manifest's are kept, unless the archive is about to write them again.
	if !isWaiting && !r.progress.RebuildingJobs {
		sizes, err := jobindex.Adopt(r.dir, m.JobFiles)
		if err != nil {
			return err
		}
		m.JobFiles = sizes
	}
	survey, err := jobindex.Examine(r.dir, m.JobFiles)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(survey.Lost)) {
		r.lose("%d bytes of jobs' records in %s; `strobe import sacct` brings back the jobs that Slurm still has", survey.Lost[name], name)
	}
	return r.change(fmt.Sprintf("the job index is damaged or incomplete; rebuilding it from its %d sound records", survey.Records), func() error {
		for name := range survey.Lost {
			if err := r.keepAside(name); err != nil {
				return err
			}
		}
		// The manifest must have all of the old log before other files in jobs/ count as this repair's.
		if err := r.saveManifest(); err != nil {
			return err
		}
		r.progress.RebuildingJobs = true
		if err := disk.ReplaceJSON(r.dir, repairName, r.progress); err != nil {
			return err
		}
		m.JobFiles, err = jobindex.Rebuild(r.dir, m.JobFiles)
		if err == nil {
			err = r.saveManifest()
		}
		if err != nil {
			return err
		}
		return jobindex.RemoveOthers(r.dir, m.JobFiles)
	})
}

func (r *repairer) repairWatermarks() error {
	var files reach
	byTier := make([][]parquetfile.Info, len(tiers()))
	err := eachPartition(r.dir, func(partition parquetfile.Partition, present []parquetfile.Info) error {
		files.add(present)
		if tier := slices.Index(tiers(), partition.Window); hasRollUps(r.manifest.Sets[partition.Set]) {
			byTier[tier] = append(byTier[tier], present...)
		}
		return nil
	})
	if err != nil || files.compacted <= r.watermarks.Target {
		return err
	}
	w := &r.watermarks
	w.Rolled, w.Target, w.Purged, w.Busy = files.compacted, files.compacted, files.compacted, true
	for tier := range byTier {
		w.Expired[tier] = max(w.Expired[tier], expiredUpTo(byTier[tier], slices.Concat(byTier[tier+1:]...)))
	}
	return r.change(watermarksName+" is missing or out of date; rebuilding it from the files' names", func() error {
		if err := r.keepAside(watermarksName); err != nil {
			return err
		}
		return statefile.Save(r.dir, watermarksName, r.watermarks)
	})
}

// expiredUpTo returns a tier's Expired watermark. Retention takes the oldest rows, so it has taken those that
// coarser tiers have from before the tier's first.
func expiredUpTo(tier, coarser []parquetfile.Info) (expired metric.Time) {
	first := metric.MaxTime
	for _, file := range tier {
		first = min(first, file.From)
	}
	for _, file := range coarser {
		if file.From < first {
			expired = max(expired, rollup.End(min(file.To.Truncate(time.Second), first), time.Hour))
		}
	}
	return expired
}

// repairMergeStates records those that are lost, so that the root merges nothing into the rest of their periods.
func (r *repairer) repairMergeStates() error {
	const lateRows = "rows that come late for it get a gap record, and do not count"
	faults, err := mergestate.Verify(r.dir, r.manifest.Archived)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(faults)) {
		if !damage.Is(faults[name]) {
			return faults[name]
		}
		r.lose("what a rule had merged for the minute of %s; %s", name, lateRows)
		err := r.change(name+" is damaged or missing; going on without it", func() error {
			if err := r.files.Update(r.dir, []catalog.Entry{{Name: name, Lost: true}}, nil); err != nil {
				return err
			}
			return r.dropFile(name)
		})
		if err != nil {
			return err
		}
	}
	if !r.progress.StateLost {
		return nil
	}
	var last metric.Time
	for _, p := range r.positions.Positions {
		last = max(last, min(p.LastTime, metric.TimeOf(r.progress.Began)))
	}
	var lost []catalog.Entry
	for rule, schema := range r.manifest.Sets {
		for period := oldestRevisable().Truncate(time.Minute); schema.Reduces != (metric.Reduction{}) && period <= last; period = period.Add(time.Minute) {
			lost = append(lost, mergestate.LostEntry(rule, period))
		}
	}
	if len(lost) == 0 {
		return nil
	}
	r.lose("what the rules had merged for the time up to %s; %s", last, lateRows)
	return r.change("the merge states went with the rest of state/; going on without them", func() error { return r.files.Update(r.dir, lost, nil) })
}
