package parquetfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"strobe/internal/disk"
	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// Read returns the selected rows of a file. Its errors are of type *Error.
func Read(dir disk.Dir, info Info, selection *merge.Selection) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		if err := readRows(dir, info, selection, yield); err != nil {
			yield(nil, &Error{info, dir.Path(info.Name()), err})
		}
	}
}

func readRows(dir disk.Dir, info Info, selection *merge.Selection, yield func(*metric.Series, error) bool) error {
	f, err := open(dir, info)
	if err != nil {
		return err
	}
	defer f.Close()
	sources, err := f.sources(info, selection)
	if err != nil {
		return err
	}
	for series, err := range merge.Merge(sources) {
		if err != nil || !yield(series, nil) {
			return err
		}
	}
	return nil
}

// sources returns one for the usual row groups that may hold selected rows, and
// one for those of a roll-up's summaryInstance.
func (f *file) sources(info Info, selection *merge.Selection) (sources []merge.Source, err error) {
	positions := f.positionsOf(selection.Schema)
	for i, at := range positions {
		if want := selection.Schema.Metrics[i]; at >= 0 && f.metrics[at].typ.Widen(want.Type) != want.Type {
			return nil, fmt.Errorf("column %s is %s, and the store's manifest says %s", want.Name, f.metrics[at].typ, want.Type)
		}
	}
	from, to := selection.Bounds(info.step())
	for _, summaries := range []bool{false, true} {
		s := &scan{decoder: decoder{file: f}, info: info, selection: selection, positions: positions, from: from, to: to}
		if info.Window > 0 && !summaries && slices.Equal(selection.Instances, []string{summaryInstance}) {
			continue
		}
		for i := range f.groups {
			group := &f.groups[i]
			apart := info.Window > 0 && string(group.keys[instanceColumn].least) == summaryInstance
			if apart == summaries && s.mayHold(&group.keys) {
				s.groups = append(s.groups, group)
			}
		}
		if len(s.groups) > 0 {
			sources = append(sources, seq.Of(s.run))
		}
	}
	return sources, nil
}

// positionsOf is wanted.Positions, without an index of the file's columns, which may be a thousand for the few that are wanted.
func (f *file) positionsOf(wanted *metric.Schema) []int {
	byName := map[string][]int{}
	for i := range wanted.Metrics {
		name := wanted.Metrics[i].Name
		byName[name] = append(byName[name], i)
	}
	positions := slices.Repeat([]int{-1}, len(wanted.Metrics))
	for at := range f.metrics {
		for _, i := range byName[string(f.metrics[at].name)] {
			positions[i] = at
		}
	}
	return positions
}

// scan reads some row groups of a file, a block at a time.
type scan struct {
	decoder
	info      Info
	selection *merge.Selection
	from, to  metric.Time
	// positions has each selected metric's index in the file, or -1.
	positions []int
	groups    []*rowGroup

	// columns are the keys and then the selected metrics.
	columns []column
	wanted  wanted
	// values own the memory that the block is decoded into.
	values      []metric.Vector
	block, part metric.Series
	// nulls is shared by the columns that a row group lacks, which are most of a set that once had many.
	nulls metric.Vector
}

func (s *scan) mayHold(keys *[sortedColumns]bounds) bool {
	times, nodes, instances := &keys[timeColumn], &keys[nodeColumn], &keys[instanceColumn]
	if timeOf(times.least) > s.to || timeOf(times.greatest) < s.from || !s.selection.HasNodeWithin(string(nodes.least), string(nodes.greatest)) {
		return false
	}
	return instances.nulls > 0 && s.selection.HasInstance("") || s.selection.HasInstanceWithin(string(instances.least), string(instances.greatest))
}

func (s *scan) run(emit func(*metric.Series) error) error {
	s.buffers = spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(s.buffers)
	s.block = metric.Series{Schema: s.selection.Schema, Interval: s.info.step(), Columns: make([]metric.Vector, len(s.positions))}
	s.values = make([]metric.Vector, len(s.positions))
	for _, group := range s.groups {
		if err := s.readGroup(group, emit); err != nil {
			return err
		}
	}
	return nil
}

// findColumns fills s.columns.
func (s *scan) findColumns(group *rowGroup) (err error) {
	s.columns = slices.Grow(s.columns[:0], keyColumns+len(s.positions))[:keyColumns+len(s.positions)]
	for i := 0; i < len(s.columns) && err == nil; i++ {
		s.columns[i] = column{optional: isOptional(i)}
		if i < keyColumns {
			s.columns[i].chunkInfo, err = s.file.chunkOf(group, i)
		} else if at := s.positions[i-keyColumns]; at >= 0 {
			s.columns[i].chunkInfo, err = s.file.chunkOf(group, keyColumns+at)
		}
	}
	return err
}

func (s *scan) readGroup(group *rowGroup, emit func(*metric.Series) error) error {
	s.memory.reset()
	if err := s.findColumns(group); err != nil {
		return err
	}
	if err := s.prepare(&s.columns[timeColumn]); err != nil {
		return err
	}
	pages := s.columns[timeColumn].pages
	narrowed := !s.selection.HasAllSeries() || s.from > s.info.From || s.to < s.info.To
	var keys [sortedColumns][]bounds
	for i := 0; narrowed && i < len(keys); i++ {
		var err error
		keys[i], err = s.file.pageBounds(&s.columns[i].chunkInfo, len(pages), &s.memory)
		if err != nil {
			return err
		}
	}
	for page := range pages {
		if narrowed && !s.mayHold(&[...]bounds{keys[timeColumn][page], keys[nodeColumn][page], keys[instanceColumn][page]}) {
			continue
		}
		end := group.rows
		if page+1 < len(pages) {
			end = pages[page+1].firstRow
		}
		if err := s.readBlock(page, int(end-pages[page].firstRow), emit); err != nil {
			return err
		}
	}
	return nil
}

// readBlock gives a block's selected series. It decodes the values only if there are any, and keeps no other rows.
func (s *scan) readBlock(page, rows int, emit func(*metric.Series) error) error {
	w := &s.wanted
	w.page, w.rows = page, rows
	if err := s.selectSeries(page, rows); err != nil || len(w.stretches) == 0 {
		return err
	}
	if err := s.selectTimes(); err != nil || len(w.stretches) == 0 {
		return err
	}
	if err := s.decodeBlock(); err != nil {
		return err
	}
	start := 0
	for _, series := range w.stretches {
		end := start + series.to - series.from
		s.block.Node, s.block.Instance = series.node, series.instance
		if err := emit(s.block.SliceInto(&s.part, start, end)); err != nil {
			return err
		}
		start = end
	}
	return nil
}

// selectSeries splits a block by node and instance, and leaves in s.wanted the series that are selected.
func (s *scan) selectSeries(page, rows int) (err error) {
	s.nodes, err = s.readTexts(&s.columns[nodeColumn], page, rows, s.nodes)
	if err != nil {
		return err
	}
	s.instances, err = s.readTexts(&s.columns[instanceColumn], page, rows, s.instances)
	if err != nil {
		return err
	}
	s.wanted.stretches = s.wanted.stretches[:0]
	nodes, instances := s.nodes, s.instances
	for start, end := 0, 0; start < rows; start = end {
		node, instance, n := nodes[0].text, instances[0].text, min(nodes[0].count, instances[0].count)
		nodes[0].count -= n
		if nodes[0].count == 0 {
			nodes = nodes[1:]
		}
		instances[0].count -= n
		if instances[0].count == 0 {
			instances = instances[1:]
		}
		end += n
		if s.selection.HasInstance(instance) && s.selection.HasNode(node) {
			s.wanted.stretches = append(s.wanted.stretches, stretch{node, instance, start, end})
		}
	}
	return nil
}

// selectTimes cuts the wanted series down to the selected period, and puts their times in s.block.
func (s *scan) selectTimes() error {
	w := &s.wanted
	all, err := s.readPage(&s.columns[timeColumn], w.page, w.rows, &s.whole)
	if err != nil {
		return err
	}
	kept := w.stretches[:0]
	w.count = 0
	for _, series := range w.stretches {
		times := all.Bits[series.from:series.to]
		first, last := metric.Time(times[0]), metric.Time(times[len(times)-1])
		if first < s.info.From || last > s.info.To {
			return errors.New("the times are not those that the file's name gives")
		}
		if first < s.from || last > s.to {
			byTime := func(bits uint64, t metric.Time) int { return cmp.Compare(metric.Time(bits), t) }
			from, _ := slices.BinarySearchFunc(times, s.from, byTime)
			to, _ := slices.BinarySearchFunc(times, s.to+1, byTime)
			series.from, series.to = series.from+from, series.from+to
		}
		if series.from < series.to {
			kept, w.count = append(kept, series), w.count+series.to-series.from
		}
	}
	w.stretches = kept
	s.block.Times = pickKeys(s.block.Times, all, 0, w)
	return nil
}

// decodeBlock fills the rest of s.block with the wanted rows.
func (s *scan) decodeBlock() error {
	b, w := &s.block, &s.wanted
	offsets, err := s.readPage(&s.columns[offsetColumn], w.page, w.rows, &s.whole)
	if err != nil {
		return err
	}
	b.Offsets = pickKeys(b.Offsets, offsets, metric.NoOffset, w)
	s.texts, err = s.readTexts(&s.columns[jobColumn], w.page, w.rows, s.texts)
	if err != nil {
		return err
	}
	b.Jobs = expand(b.Jobs, s.texts, w)
	s.nulls.Reset(w.count)
	for i, at := range s.positions {
		if at < 0 || s.file.metrics[at].typ != metric.Text && s.columns[keyColumns+i].isAllNull() {
			b.Columns[i] = s.nulls
			continue
		}
		b.Columns[i], err = s.decodeMetric(i)
		if err != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Metrics[i].Name, err)
		}
	}
	return nil
}

// decodeMetric returns the wanted rows of a selected metric.
func (s *scan) decodeMetric(i int) (values metric.Vector, err error) {
	c, v, rows := &s.columns[keyColumns+i], &s.values[i], &s.wanted
	stored, want := s.file.metrics[s.positions[i]].typ, s.block.Schema.Metrics[i].Type
	if stored == metric.Text {
		s.texts, err = s.readTexts(c, rows.page, rows.rows, s.texts)
		if err != nil {
			return values, err
		}
		v.Reset(rows.count)
		v.Texts = expand(v.Texts, s.texts, rows)
		for i, text := range v.Texts {
			v.Known[i] = text != ""
		}
		return *v, nil
	}
	values, err = s.readNumbers(c, rows, v)
	if err != nil || stored == want {
		return values, err
	}
	v.Known = append(v.Known[:0], values.Known...)
	for row := range v.Bits {
		v.Set(row, v.Get(row, stored).As(want))
	}
	return *v, nil
}
