package store

import (
	"errors"
	"slices"
	"strings"
	"time"

	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
)

// repairRollUp takes a day of a roll-up, and its files that are damaged or missing. Merges leave no trace of which raw
// rows went into which file, so it rolls up the whole day again. If some of the raw rows are gone, that would
// lose what the sound files have of them, so it then keeps those.
func (r *repairer) repairRollUp(partition parquetfile.Partition, bad []parquetfile.Info) error {
	raw, isWhole, err := r.rawAround(partition)
	if err != nil {
		return err
	}
	uncommitted := slices.DeleteFunc(slices.Clone(bad), func(f parquetfile.Info) bool { return f.Last <= r.watermarks.Rolled })
	bad = slices.DeleteFunc(bad, func(f parquetfile.Info) bool { return f.Last > r.watermarks.Rolled })
	if len(uncommitted) > 0 {
		err := r.change(describeRollUps(uncommitted)+"; rolling its raw rows up again", func() error { return r.redoUncommitted(partition, uncommitted, raw) })
		if err != nil || len(bad) == 0 {
			return err
		}
	}
	present, err := partition.ListWithRetired(r.dir)
	if err != nil {
		return err
	}
	present = slices.DeleteFunc(present, func(f parquetfile.Info) bool { return f.Last > r.watermarks.Rolled })
	raw = slices.DeleteFunc(raw, func(f parquetfile.Info) bool { return f.Last > r.watermarks.Rolled })
	hasSound := slices.ContainsFunc(parquetfile.Current(append(present, bad...)), func(f parquetfile.Info) bool { return !slices.Contains(bad, f) })

	what := describeRollUps(bad) + "; rolling the day's raw rows up again, with no loss"
	var lost []catalog.Entry
	if !isWhole {
		what = describeRollUps(bad) + "; going on with what is left, as some of the day's raw rows are gone"
		for _, file := range bad {
			// Imported rows outlast the watermarks. Their windows are made again below if the raw rows are all that is left.
			losesImport := r.manifest.arrivalIn(file) > 0 && (hasSound || len(raw) == 0)
			if losesImport || file.To > r.watermarks.Expired[slices.Index(tiers(), file.Window)].Add(time.Second) {
				r.loseRows("windows in "+partition.Directory(), sameGap(r.nodesOf(file), max(0, file.From.Add(-file.Window)+1), r.lastTickOf(file)))
				lost = append(lost, catalog.Entry{Name: file.Name(), Lost: true})
			}
		}
	}
	return r.change(what, func() error {
		err := r.files.Update(r.dir, lost, nil)
		for _, file := range bad {
			err = errors.Join(err, r.keepAside(file.Name()))
		}
		if err != nil {
			return err
		}
		var written []parquetfile.Info
		if isWhole || !hasSound {
			written, err = r.rollUpDay(partition, raw, append(present, bad...))
			if err != nil {
				return err
			}
		}
		if len(written) > 0 {
			bad = append(bad, present...)
		}
		return r.replaceFiles(bad, written)
	})
}

func describeRollUps(bad []parquetfile.Info) string {
	if bad[0].Last == 0 {
		return bad[0].Partition().Directory() + " lacks hours"
	}
	return "damaged or missing: " + strings.Join(namesOf(bad), ", ")
}

// rawAround returns the raw files that have been rolled up, of a roll-up's day and those beside it. It reports
// whether they have all rows of the day's windows.
func (r *repairer) rawAround(partition parquetfile.Partition) (raw []parquetfile.Info, isWhole bool, _ error) {
	set, _ := summedSet(partition.Set)
	first, last := partition.Day.Start().Add(-partition.Window)+1, (partition.Day + 1).Start().Add(-partition.Window)
	lost := slices.DeleteFunc(slices.Clone(r.lostRaw), func(f parquetfile.Info) bool { return f.Set != set })
	for day := max(partition.Day-1, 0); day <= partition.Day+1; day++ {
		rawPartition := parquetfile.Partition{Set: set, Day: day}
		files, listErr := rawPartition.List(r.dir)
		list, err := catalog.Read(r.dir, day.Directory())
		if err := errors.Join(err, listErr); err != nil {
			return nil, false, err
		}
		_, earlier := listedIn(list, rawPartition)
		lost = append(lost, earlier...)
		raw = append(raw, slices.DeleteFunc(parquetfile.Current(files), func(f parquetfile.Info) bool { return f.Level == 0 })...)
	}
	expired := r.watermarks.Expired[0]
	// A file that was never merged was never rolled up either.
	isLost := func(f parquetfile.Info) bool { return (f.Level > 0 || f.Last == 0) && f.From <= last && f.To >= first }
	return raw, (expired == 0 || expired < first) && !slices.ContainsFunc(lost, isLost), nil
}

// rollUpDay writes one file that replaces the old ones of a partition.
func (r *repairer) rollUpDay(partition parquetfile.Partition, raw, old []parquetfile.Info) ([]parquetfile.Info, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	info := parquetfile.Info{
		Set: partition.Set, Window: partition.Window, From: partition.Day.Start(), Interval: raw[0].Interval, First: 1, Last: r.watermarks.Rolled,
		Level: 1 + slices.MaxFunc(old, func(a, b parquetfile.Info) int { return a.Level - b.Level }).Level,
	}
	// The rows on either side give the rates of sums that lead into the day and out of it.
	const margin = 2 * time.Hour
	period := metric.Period{From: max(0, partition.Day.Start().Add(-margin)), To: (partition.Day + 1).Start().Add(margin)}
	return r.fold(raw, period, nil, func(rows *metric.Series) (parquetfile.Info, bool) { return info, partitionOf(rows) == partition })
}

// redoUncommitted writes again the files of a roll-up that the root had not finished.
func (r *repairer) redoUncommitted(partition parquetfile.Partition, bad, raw []parquetfile.Info) error {
	for _, file := range bad {
		if err := r.keepAside(file.Name()); err != nil {
			return err
		}
	}
	var written []parquetfile.Info
	for _, file := range raw {
		if file.Last <= r.watermarks.Rolled {
			continue
		}
		more, err := r.fold([]parquetfile.Info{file}, allTime, nil, func(rows *metric.Series) (parquetfile.Info, bool) {
			return rollUpInfo(file, rows, r.watermarks), partitionOf(rows) == partition
		})
		if err != nil {
			return err
		}
		written = append(written, more...)
	}
	return r.replaceFiles(bad, written)
}

var allTime = metric.Period{To: metric.MaxTime}

// rollUpLate adds a raw file that was passed over to the roll-ups, and marks it as merged.
func (r *repairer) rollUpLate(file parquetfile.Info) error {
	merged := file
	merged.Level = 1
	infos := map[parquetfile.Partition]parquetfile.Info{}
	var listErr error
	written, err := r.fold([]parquetfile.Info{file}, allTime, &merged, func(rows *metric.Series) (parquetfile.Info, bool) {
		partition := partitionOf(rows)
		if info, known := infos[partition]; known {
			return info, true
		}
		info := merged
		// A file that spans this one's segment would replace it, so this one joins that file's group.
		others, err := partition.List(r.dir)
		listErr = errors.Join(listErr, err)
		for _, other := range parquetfile.Current(others) {
			if other.First <= file.First && file.Last <= other.Last {
				info.First, info.Last, info.Level = other.First, other.Last, other.Level
			}
		}
		// The part is none that the compactor uses, and is the same if this is done again after a kill.
		const lateParts = 1 << 20
		info.Set, info.Window, info.From = partition.Set, partition.Window, partition.Day.Start()
		info.Part = lateParts + 2*int(file.First) + int(partition.Day-file.Partition().Day)
		infos[partition] = info
		return info, listErr == nil
	})
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	return r.replaceFiles([]parquetfile.Info{file}, written)
}

func partitionOf(windows *metric.Series) parquetfile.Partition {
	return parquetfile.Partition{Window: windows.Interval, Set: windows.Schema.Set, Day: journal.DayOf(windows.Times[0])}
}

// fold rolls up a period of some raw files. fileFor says where windows go, and whether they are wanted. If
// copyTo is set, the raw rows are written to it too.
func (r *repairer) fold(raw []parquetfile.Info, period metric.Period, copyTo *parquetfile.Info,
	fileFor func(windows *metric.Series) (parquetfile.Info, bool),
) (_ []parquetfile.Info, err error) {
	defer parallel.Recover(&err)
	schema, err := unionOf(r.dir, raw)
	if err != nil {
		return nil, err
	}
	out := parquetfile.NewMultiWriter(r.dir, workDir+"/")
	defer out.Abort()
	folders := newFolders(withKindsOf(r.manifest.Sets[schema.Set], schema), r.Sums, func(windows merge.Batch) error {
		if info, wanted := fileFor(windows.Rows); wanted {
			return out.WriteBatch(info, windows)
		}
		return nil
	})
	rows := r.selectedRows(raw, &merge.Selection{Schema: schema, From: period.From, To: period.To})
	err = foldAll(r.ctx, rows, folders, func(series *metric.Series) error {
		if copyTo == nil {
			return nil
		}
		return out.Write(*copyTo, series)
	})
	if err != nil {
		return nil, err
	}
	return out.Commit()
}
