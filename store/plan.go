package store

import (
	"errors"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

var errStale = errors.New("the store has been compacted since this query began, too long ago; run it again")

// tiers returns the windows of raw rows and of each roll-up.
func tiers() []time.Duration { return append([]time.Duration{0}, rollup.Windows()...) }

// planner chooses the files for one day of a scan.
type planner struct {
	*scan
	// selection is that of the scan, or a wider one.
	selection  *merge.Selection
	day        journal.Day
	watermarks watermarks
	// rolled is the last segment whose rows are taken from roll-ups.
	rolled uint64
}

// plan returns one day's rows. The compactor updates the watermarks before it deletes a file. So if they are the
// same after the files have been listed as before, the list is complete.
func (s *scan) plan(day journal.Day) (merge.Source, error) {
	if s.lastWatermarks == nil {
		first, err := readWatermarks(s.dir)
		if err != nil {
			return nil, err
		}
		s.lastWatermarks = &first
	}
	before := *s.lastWatermarks
	p := planner{scan: s, selection: s.selection, day: day, watermarks: before, rolled: before.Rolled}
	if p.rolled > s.manifest.Archived {
		p.rolled = s.rolled // the newer roll-ups hold rows that this Reader has in its journal
	}
	sources, err := p.tierSources()
	after, readErr := readWatermarks(s.dir)
	if readErr != nil {
		return nil, readErr
	}
	s.lastWatermarks = &after
	if after.Purged != before.Purged || after.Expired != before.Expired {
		return nil, errMoved
	}
	return merge.Merge(sources), err
}

// tierSources returns a source for the wanted tier (raw rows or a roll-up), and one for each coarser tier that
// covers a period in which the finer ones have expired.
func (p *planner) tierSources() (sources []merge.Source, err error) {
	if !p.mayRollUp() {
		source, err := p.unrolled()
		return []merge.Source{source}, err
	}
	windows := tiers()
	wanted := slices.Index(windows, p.query.Window())
	if wanted+1 < len(windows) && p.hasOldImports(wanted) {
		source, err := p.finestRows(wanted)
		return []merge.Source{source}, err
	}
	until := metric.MaxTime
	for tier := wanted; tier < len(windows); tier++ {
		var source merge.Source
		var floor metric.Time
		if expired := p.watermarks.Expired[tier]; expired > 0 && !p.hasOldImports(tier) {
			floor = expired + 1
		}
		if tier == 0 {
			selection := *p.selection
			selection.Floor = floor
			source, err = p.raw(&selection, p.day, p.day, 0)
		} else {
			source, err = p.rolledUp(windows[tier], floor, until)
		}
		if err != nil {
			return nil, err
		}
		sources, until = append(sources, source), min(until, floor-1)
		if until < max(p.query.From, 0) {
			break
		}
	}
	return sources, nil
}

// unrolled returns raw rows, whether or not they count as expired.
func (p *planner) unrolled() (merge.Source, error) {
	wanted := p.selection.Schema
	if wanted.Reduces == (metric.Reduction{}) {
		return p.raw(p.selection, p.day, p.day, 0)
	}
	selection := *p.selection
	selection.Schema = &metric.Schema{Set: wanted.Set, Reduces: wanted.Reduces, Metrics: append(slices.Clone(wanted.Metrics), metric.Metric{Name: metric.RevisionColumn})}
	rows, err := p.raw(&selection, p.day, p.day, 0)
	return merge.HighestRevisions(rows, wanted), err
}

// windowsOn returns the ends of the first and the last selected window that end on a day.
func windowsOn(day journal.Day, selection *merge.Selection, window time.Duration) (first, last metric.Time) {
	from, to := selection.Bounds(window)
	return rollup.End(max(from, day.Start()), window), min(rollup.End(to, window), ((day + 1).Start() - 1).Truncate(window))
}

// rolledUp returns the day's windows that end from floor to until.
func (p *planner) rolledUp(window time.Duration, floor, until metric.Time) (merge.Source, error) {
	from, to := windowsOn(p.day, p.selection, window)
	from, to = max(from, rollup.End(floor, window)), min(to, until)
	if from > to || p.query.To < 0 {
		return merge.Merge(nil), nil
	}
	layout := rollup.NewLayout(p.selection.Schema, p.query.detail())
	partial := new(*p.selection)
	partial.Schema, partial.From, partial.To, partial.Margin = layout.Partial, layout.ReadFrom(from, window), to, 0
	stored, err := p.partials(partial, window, func(rows merge.Source) merge.Source { return layout.Combine(rows, window) })
	if err != nil {
		return nil, err
	}
	var storedSums []merge.Source
	for _, q := range p.query.Sums {
		sums := new(*partial)
		sums.Schema, sums.Instances = layout.SumSchema(p.query.Set), slices.Sorted(slices.Values(q.Keys))
		sources, err := p.partials(sums, window, func(rows merge.Source) merge.Source { return rows })
		if err != nil {
			return nil, err
		}
		storedSums = append(storedSums, merge.Merge(sources))
	}
	recent := *partial
	recent.Schema, recent.From = p.selection.Schema, max(0, partial.From.Add(-window)+1)
	raw, err := p.raw(&recent, journal.DayOf(recent.From), p.day, p.rolled)
	return layout.Read(stored, raw, window, from, p.query.Sums, storedSums), err
}

// partials returns the selected rows of the roll-up files, up to the planner's day, under their nodes' names.
func (p *planner) partials(selection *merge.Selection, window time.Duration, combine func(merge.Source) merge.Source) (sources []merge.Source, _ error) {
	for _, part := range p.names().Split(selection) {
		stored, err := p.storedPartials(part.Selection, window, combine)
		if err != nil {
			return nil, err
		}
		for _, source := range stored {
			sources = append(sources, part.Named(source))
		}
	}
	return sources, nil
}

func (p *planner) storedPartials(selection *merge.Selection, window time.Duration, combine func(merge.Source) merge.Source) ([]merge.Source, error) {
	var inputs []input
	for day := journal.DayOf(selection.From); day <= p.day; day++ {
		files, err := p.files(parquetfile.Partition{Window: window, Set: selection.Schema.Set, Day: day}, p.rolled)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, p.read(parquetfile.Current(files), selection)...)
	}
	return p.spills.bound(p.ctx, inputs, combine)
}

// files returns those of a partition, retired or not, that hold no segment beyond through.
func (p *planner) files(partition parquetfile.Partition, through uint64) ([]parquetfile.Info, error) {
	files, err := p.list(partition, p.watermarks)
	if p.watermarks.Purged > through && slices.ContainsFunc(files, func(f parquetfile.Info) bool { return f.First <= through && f.Last > through }) {
		return nil, errStale
	}
	return slices.DeleteFunc(files, func(f parquetfile.Info) bool { return f.Last > through }), err
}

// rawFiles returns those with the rows of archived segments that the roll-ups up to rolled lack.
func (p *planner) rawFiles(day journal.Day, rolled uint64) ([]parquetfile.Info, error) {
	files, err := p.files(parquetfile.Partition{Set: p.query.Set, Day: day}, p.manifest.Archived)
	if err != nil || rolled == 0 {
		return parquetfile.Current(files), err
	}
	// A file with segments on both sides of rolled cannot be used. Its retired inputs are read instead.
	across := func(f parquetfile.Info) bool { return f.First <= rolled && f.Last > rolled }
	if p.watermarks.Purged > rolled && slices.ContainsFunc(files, across) {
		return nil, errStale
	}
	passedOver := slices.DeleteFunc(parquetfile.Current(files), func(f parquetfile.Info) bool { return !wasPassedOver(f, rolled, p.watermarks.Expired[0]) })
	return append(passedOver, parquetfile.Current(slices.DeleteFunc(files, func(f parquetfile.Info) bool { return f.First <= rolled }))...), nil
}

func (p *planner) read(files []parquetfile.Info, selection *merge.Selection) (inputs []input) {
	for _, file := range files {
		if from, to := selection.Bounds(file.Interval); file.From <= to && file.To >= from {
			inputs = append(inputs, input{p.deferErrors(parquetfile.Read(p.dir, file, selection)), fileMemory})
		}
	}
	return inputs
}

// raw returns some days' rows from Parquet files after the segment rolled, and from the journal, under their nodes' names.
func (p *planner) raw(selection *merge.Selection, first, last journal.Day, rolled uint64) (merge.Source, error) {
	var sources []merge.Source
	for _, part := range p.names().Split(selection) {
		source, err := p.storedRaw(part.Selection, first, last, rolled)
		if err != nil {
			return nil, err
		}
		sources = append(sources, part.Named(source))
	}
	return merge.Merge(sources), nil
}

func (p *planner) storedRaw(selection *merge.Selection, first, last journal.Day, rolled uint64) (merge.Source, error) {
	from, to := selection.Bounds(journal.MaxInterval)
	first, last = max(first, journal.DayOf(from)), min(last, journal.DayOf(to))
	var inputs []input
	for day := first; day <= last; day++ {
		files, err := p.rawFiles(day, rolled)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, p.read(files, selection)...)
	}
	for _, kept := range p.manifest.Kept {
		if from, to := selection.Bounds(kept.Interval); kept.From > to || kept.To < from || !slices.Contains(kept.Sets, p.query.Set) ||
			!slices.ContainsFunc(kept.Days, func(day journal.Day) bool { return day >= first && day <= last }) {
			continue
		}
		size, _ := disk.Size(p.dir, journal.Name(kept.Number)) // reading it says more
		inputs = append(inputs, input{p.deferErrors(keptRows(p.dir, kept, selection, first, last)), max(size, fileMemory)})
	}
	var latest []merge.Source
	for i, segment := range p.live {
		streams := segment.Select(selection, first, last)
		if len(streams) == 0 {
			continue
		}
		rows := p.deferErrors(p.liveRows(segment, streams, selection))
		if i >= len(p.live)-latestSegments {
			latest = append(latest, rows)
		} else {
			inputs = append(inputs, input{rows, max(min(segment.Size, 2*int64(segment.GatherBytes())), fileMemory)})
		}
	}
	sources, err := p.spills.bound(p.ctx, inputs, func(rows merge.Source) merge.Source { return rows })
	return merge.Merge(append(sources, latest...)), err
}
