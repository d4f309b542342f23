package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

func (r *repairer) repairParquet() error {
	sets, err := partitionsBySet(r.dir)
	if err != nil {
		return err
	}
	// A set comes before its sums.
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		if err := r.repairSet(sets[set]); err != nil {
			return err
		}
	}
	return nil
}

func (r *repairer) repairSet(partitions []parquetfile.Partition) error {
	examine := func() (examination, error) {
		return examineSet(r.ctx, r.dir, r.manifest, r.watermarks.Rolled, partitions, func() (watermarks, error) { return r.watermarks, nil })
	}
	found, err := examine()
	if err != nil {
		return err
	}
	set, changes := partitions[0].Set, r.Changes
	for _, fault := range found.faults {
		if !damage.Is(fault.err) {
			return fault.err
		}
		if fault.file.Window == 0 {
			err = errors.Join(err, r.repairRaw(fault))
		}
	}
	if err == nil && r.Changes > changes && !r.DryRun {
		found, err = examine()
	}
	if err != nil {
		return err
	}
	rollUps := map[parquetfile.Partition][]parquetfile.Info{}
	for _, fault := range found.faults {
		if fault.file.Window > 0 {
			rollUps[fault.file.Partition()] = append(rollUps[fault.file.Partition()], fault.file)
		}
	}
	for _, hole := range found.holes {
		for _, file := range hole.asFiles(set) {
			if hole.window > 0 {
				rollUps[file.Partition()] = append(rollUps[file.Partition()], file)
			} else if err := r.acceptHole(file); err != nil {
				return err
			}
		}
	}
	for _, partition := range slices.SortedFunc(maps.Keys(rollUps), comparePartitions) {
		if err := r.repairRollUp(partition, rollUps[partition]); err != nil {
			return err
		}
	}
	for _, file := range found.passedOver {
		if err := r.change(file.Name()+" is not in the roll-ups; adding it", func() error { return r.rollUpLate(file) }); err != nil {
			return err
		}
	}
	return nil
}

// asFiles returns a file of no segments for each day of a hole, by which the catalog can record it.
func (h hole) asFiles(set string) (files []parquetfile.Info) {
	first := h.From.Add(max(h.window, time.Microsecond))
	for day := journal.DayOf(first); day <= journal.DayOf(h.To); day++ {
		files = append(files, parquetfile.Info{Set: set, Window: h.window, From: max(first, day.Start()), To: min(h.To, (day+1).Start()-1)})
	}
	return files
}

func (r *repairer) acceptHole(file parquetfile.Info) error {
	r.loseRaw(file, r.nodesOf(file))
	return r.change(file.Partition().Directory()+" lacks hours that the roll-ups have; going on without them", func() error {
		return r.files.Update(r.dir, []catalog.Entry{{Name: file.Name(), Lost: true}}, nil)
	})
}

func (r *repairer) loseRaw(file parquetfile.Info, nodes []string) {
	r.lostRaw = append(r.lostRaw, file)
	r.loseRows("raw rows in set "+file.Set, sameGap(nodes, file.From, r.lastTickOf(file)))
}

// lastTickOf keeps the gap of a whole day, for which a file of no segments may stand, from reaching into the future.
func (r *repairer) lastTickOf(file parquetfile.Info) metric.Time {
	if now := metric.TimeOf(r.progress.Began); file.Last == 0 && file.From <= now {
		return min(file.To, now)
	}
	return file.To
}

// repairRaw writes a file in place of a damaged or missing one, from those that were merged into it if they are
// still there, and otherwise from its own sound pages.
func (r *repairer) repairRaw(fault fileFault) error {
	file, state := fault.file, "damaged"
	missing := errors.Is(fault.err, damage.ErrMissing)
	if missing {
		state = "missing"
	}
	what := fmt.Sprintf("%s is %s; ", shownName(file.Name()), state)
	owner := ownerOf(r.manifest.Sets, file.Set)
	switch {
	case file.Last > r.manifest.Archived:
		return r.change(what+"the root writes it again from the journal", func() error { return r.dropFile(file.Name()) })
	case missing && (file.Level > 0 || file.Last == 0) && hasRollUps(owner) && file.To <= r.watermarks.Expired[0] && r.manifest.arrivalIn(file) == 0:
		return r.change(what+"it has expired", func() error { return r.dropFile(file.Name()) })
	}
	present, err := file.Partition().ListWithRetired(r.dir)
	if err != nil {
		return err
	}
	inputs := file.Inputs(present)
	sound := slices.DeleteFunc(slices.Clone(inputs), func(f parquetfile.Info) bool { return !r.isSound(f) })
	// The inputs of a merge are deleted in order, so they are all there if the first and the last are.
	if len(sound) > 0 && len(sound) == len(inputs) && sound[0].First == file.First && sound[len(sound)-1].Last == file.Last {
		return r.change(what+"merging it again, with no loss", func() error { return r.rewriteRaw(file, r.rowsOf(sound), nil) })
	}

	nodes := r.nodesOf(file)
	rows, lost := r.soundPages(file, nodes), []string{}
	kept := 0
	for series, err := range rows(func(node string) { lost = append(lost, node) }) {
		if err != nil {
			return err
		}
		kept += series.Len()
	}
	source := rows(func(string) {})
	switch {
	case kept > 0:
		what += fmt.Sprintf("keeping the %d rows that can be read, and setting the file aside", kept)
	case len(sound) > 0:
		what, source, lost = what+"keeping the rows of those that were merged into it and are still there", r.rowsOf(sound), nodes
	default:
		what, lost = what+"going on without it", nodes
	}
	r.loseRaw(file, lost)
	return r.change(what, func() error {
		if err := r.rewriteRaw(file, source, []catalog.Entry{{Name: file.Name(), Lost: true}}); err != nil {
			return err
		}
		for _, input := range slices.DeleteFunc(present, func(f parquetfile.Info) bool { return len(file.Inputs([]parquetfile.Info{f})) == 0 }) {
			if err := errors.Join(r.dropFile(input.Name()), r.setAside(input.RetiredName())); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *repairer) isSound(file parquetfile.Info) bool {
	return merge.Each(r.ctx, r.rowsOf([]parquetfile.Info{file}), func(*metric.Series) error { return nil }) == nil
}

// rowsOf returns all rows of some raw files, with all their columns.
func (r *repairer) rowsOf(files []parquetfile.Info) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		schema, err := unionOf(r.dir, files)
		if err != nil {
			yield(nil, err)
			return
		}
		r.selectedRows(files, merge.All(schema))(yield)
	}
}

func (r *repairer) selectedRows(files []parquetfile.Info, selection *merge.Selection) merge.Source {
	var sources []merge.Source
	for _, file := range files {
		sources = append(sources, parquetfile.Read(r.dir, file, selection))
	}
	return merge.Merge(sources)
}

// soundPages returns a function that gives the rows of a damaged file, and tells lose of the nodes that lack some.
// At a bad page it goes on with the next of the nodes, which are sorted.
func (r *repairer) soundPages(file parquetfile.Info, nodes []string) func(lose func(node string)) merge.Source {
	return func(lose func(string)) merge.Source {
		return func(yield func(*metric.Series, error) bool) {
			schema, err := parquetfile.Schema(r.dir, file)
			for from := ""; err == nil; {
				selection := merge.All(schema)
				selection.FromNode = from
				var failed error
				for series, err := range parquetfile.Read(r.dir, file, selection) {
					failed = err
					if err != nil {
						break
					} else if !yield(series, nil) {
						return
					}
					from = series.Node
				}
				if failed == nil {
					return
				} else if !damage.Is(failed) {
					yield(nil, failed)
					return
				}
				if from != "" {
					lose(from)
				}
				next, _ := slices.BinarySearch(nodes, from+"\x00")
				if next == len(nodes) {
					return
				}
				from = nodes[next]
			}
		}
	}
}

// rewriteRaw replaces a file with some rows. The new one stands for the same segments, at the same level.
func (r *repairer) rewriteRaw(file parquetfile.Info, rows merge.Source, lost []catalog.Entry) error {
	if err := r.keepAside(file.Name()); err != nil {
		return err
	}
	out := parquetfile.NewMultiWriter(r.dir, workDir+"/")
	defer out.Abort()
	if err := merge.Each(r.ctx, rows, func(series *metric.Series) error { return out.Write(file, series) }); err != nil {
		return err
	}
	if err := r.files.Update(r.dir, lost, nil); err != nil {
		return err
	}
	written, err := out.Commit()
	if err != nil {
		return err
	}
	return r.replaceFiles([]parquetfile.Info{file}, written)
}

// replaceFiles lists the new files, and removes the old ones that have not been written over.
func (r *repairer) replaceFiles(old, written []parquetfile.Info) error {
	if err := r.files.Update(r.dir, entriesOf(written), namesOf(old)); err != nil {
		return err
	}
	for _, name := range namesOf(old) {
		if slices.Contains(namesOf(written), name) {
			continue
		}
		if err := removeFile(r.dir, name); err != nil {
			return err
		}
	}
	return nil
}

// nodesOf returns the sorted names that a damaged or missing file may have had rows under.
func (r *repairer) nodesOf(file parquetfile.Info) []string {
	set, _ := summedSet(file.Set)
	from := file.From.Add(-file.Window)
	names := map[string]bool{}
	// add reports whether it has read all of a partition.
	add := func(partition parquetfile.Partition, from, to metric.Time) bool {
		files, err := partition.List(r.dir)
		whole := err == nil
		for _, f := range files {
			keys := &merge.Selection{Schema: &metric.Schema{Set: set}, From: from, To: to}
			err := merge.Each(r.ctx, parquetfile.Read(r.dir, f, keys), func(s *metric.Series) error {
				names[s.Node] = true
				return nil
			})
			whole = whole && err == nil
		}
		return whole
	}
	// The hourly roll-up is small, and has every node of the rows that have been rolled up.
	exact := file.Window != time.Hour && (file.Level > 0 || file.Last == 0) && file.Last <= r.watermarks.Rolled
	for day := journal.DayOf(from); day <= journal.DayOf(file.To.Add(time.Hour)); day++ {
		partition := parquetfile.Partition{Window: time.Hour, Set: set, Day: day}
		list, _ := catalog.Read(r.dir, day.Directory()) // it has been repaired
		_, missing, _ := listPartition(r.dir, list, partition)
		exact = add(partition, from, file.To.Add(time.Hour)) && len(missing) == 0 && exact
	}
	if exact && len(names) > 0 {
		return slices.Sorted(maps.Keys(names))
	}
	if schema := r.manifest.Sets[set]; schema == nil || !isOfNodes(schema) {
		add(parquetfile.Partition{Set: set, Day: journal.DayOf(from)}, 0, metric.MaxTime)
		names[metric.AllNodes] = true
	}
	for _, node := range r.sendersBetween(from, file.To) {
		names[node] = true
	}
	return slices.Sorted(maps.Keys(names))
}
