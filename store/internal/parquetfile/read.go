package parquetfile

import (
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
	// wanted are the selected series of a block. They are decoded a piece at a time, whose rows
	// are in piece, and in ranges too, where neighbours are joined.
	wanted, piece, ranges []stretch
	pieceRows             int
	// values and offsets own the memory that a piece is decoded into.
	values      []metric.Vector
	offsets     metric.Vector
	block, part metric.Series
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
	s.values, s.pieceRows = make([]metric.Vector, len(s.positions)), pieceRows(len(s.positions))
	s.cursors = slices.Grow(s.cursors[:0], keyColumns+len(s.positions))[:keyColumns+len(s.positions)]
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
