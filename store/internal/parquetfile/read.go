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
	positions := selection.Schema.Positions(&f.schema)
	for i, at := range positions {
		if want := selection.Schema.Metrics[i]; at >= 0 && f.schema.Metrics[at].Type.Widen(want.Type) != want.Type {
			return nil, fmt.Errorf("column %s is %s, and the store's manifest says %s", want.Name, f.schema.Metrics[at].Type, want.Type)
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

// scan reads some row groups of a file, a block at a time.
type scan struct {
	decoder
	info      Info
	selection *merge.Selection
	from, to  metric.Time
	// positions has each selected metric's index in the file, or -1.
	positions []int
	groups    []*rowGroup

	columns                 []column
	nodes, instances, texts []textRun
	selected                []stretch
	// keys and values own the memory that the block is decoded into.
	keys        metric.Vector
	values      []metric.Vector
	block, part metric.Series
	// nulls is shared by the columns that a row group lacks, which are most of a set that once had many.
	nulls metric.Vector
}

// stretch is the rows of one series in a block.
type stretch struct {
	node, instance string
	from, to       int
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

func (s *scan) readGroup(group *rowGroup, emit func(*metric.Series) error) error {
	s.columns = slices.Grow(s.columns[:0], group.columns)
	r := newThriftReader(group.chunks)
	r.each(func(i int) { s.columns = append(s.columns, column{chunkInfo: r.chunk(), optional: isOptional(i)}) })
	if r.Err() != nil {
		return r.Err()
	}
	if err := s.prepare(&s.columns[timeColumn]); err != nil {
		return err
	}
	pages := s.columns[timeColumn].pages
	narrowed := !s.selection.HasAllSeries() || s.from > s.info.From || s.to < s.info.To
	var keys [sortedColumns][]bounds
	for i := 0; narrowed && i < len(keys); i++ {
		var err error
		keys[i], err = s.file.pageBounds(&s.columns[i].chunkInfo, len(pages))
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

// readBlock gives a block's selected series. It decodes the values only if there are any, and keeps only the
// rows from the first that is selected to the last.
func (s *scan) readBlock(page, rows int, emit func(*metric.Series) error) error {
	if err := s.selectSeries(page, rows); err != nil || len(s.selected) == 0 {
		return err
	}
	at := span{page, rows, s.selected[0].from, s.selected[len(s.selected)-1].to}
	times, err := s.selectTimes(at)
	if err != nil || len(s.selected) == 0 {
		return err
	}
	before := at.from
	at.from, at.to = s.selected[0].from, s.selected[len(s.selected)-1].to
	if err := s.decodeBlock(at, times[at.from-before:at.to-before]); err != nil {
		return err
	}
	for _, series := range s.selected {
		s.block.Node, s.block.Instance = series.node, series.instance
		if err := emit(s.block.SliceInto(&s.part, series.from-at.from, series.to-at.from)); err != nil {
			return err
		}
	}
	return nil
}

// selectSeries splits a block by node and instance, and leaves in s.selected the series that are wanted.
func (s *scan) selectSeries(page, rows int) (err error) {
	s.nodes, err = s.readTexts(&s.columns[nodeColumn], page, rows, s.nodes)
	if err != nil {
		return err
	}
	s.instances, err = s.readTexts(&s.columns[instanceColumn], page, rows, s.instances)
	if err != nil {
		return err
	}
	s.selected = s.selected[:0]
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
			s.selected = append(s.selected, stretch{node, instance, start, end})
		}
	}
	return nil
}

// selectTimes cuts s.selected down to the wanted period. It returns the times of the given rows.
func (s *scan) selectTimes(at span) ([]uint64, error) {
	keys, err := s.readNumbers(&s.columns[timeColumn], at, &s.keys)
	if err != nil {
		return nil, err
	}
	kept := s.selected[:0]
	for _, series := range s.selected {
		times := keys.Bits[series.from-at.from : series.to-at.from]
		first, last := metric.Time(times[0]), metric.Time(times[len(times)-1])
		if first < s.info.From || last > s.info.To {
			return nil, errors.New("the times are not those that the file's name gives")
		}
		if first < s.from || last > s.to {
			byTime := func(bits uint64, t metric.Time) int { return cmp.Compare(metric.Time(bits), t) }
			from, _ := slices.BinarySearchFunc(times, s.from, byTime)
			to, _ := slices.BinarySearchFunc(times, s.to+1, byTime)
			series.from, series.to = series.from+from, series.from+to
		}
		if series.from < series.to {
			kept = append(kept, series)
		}
	}
	s.selected = kept
	return keys.Bits, nil
}

// decodeBlock fills s.block with some rows, whose times have been read.
func (s *scan) decodeBlock(rows span, times []uint64) error {
	b, n := &s.block, len(times)
	b.Times, b.Offsets = slices.Grow(b.Times[:0], n)[:n], slices.Grow(b.Offsets[:0], n)[:n]
	for i, bits := range times {
		b.Times[i] = metric.Time(bits)
	}
	offsets, err := s.readNumbers(&s.columns[offsetColumn], rows, &s.keys)
	if err != nil {
		return err
	}
	for i, bits := range offsets.Bits {
		b.Offsets[i] = metric.NoOffset
		if offsets.Known[i] {
			b.Offsets[i] = metric.Offset(bits)
		}
	}
	s.texts, err = s.readTexts(&s.columns[jobColumn], rows.page, rows.rows, s.texts)
	if err != nil {
		return err
	}
	b.Jobs = expand(b.Jobs, s.texts, rows)
	s.nulls.Reset(n)
	for i, at := range s.positions {
		if at < 0 || s.file.schema.Metrics[at].Type != metric.Text && s.columns[keyColumns+at].isAllNull() {
			b.Columns[i] = s.nulls
			continue
		}
		b.Columns[i], err = s.decodeMetric(at, rows, b.Schema.Metrics[i].Type, &s.values[i])
		if err != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Metrics[i].Name, err)
		}
	}
	return nil
}

func (s *scan) decodeMetric(at int, rows span, want metric.Type, v *metric.Vector) (values metric.Vector, err error) {
	c, stored := &s.columns[keyColumns+at], s.file.schema.Metrics[at].Type
	if stored == metric.Text {
		s.texts, err = s.readTexts(c, rows.page, rows.rows, s.texts)
		if err != nil {
			return values, err
		}
		v.Reset(rows.to - rows.from)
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
