package parquetfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"strobe/metric"
)

// pieceRows returns how many rows of so many metrics are decoded at once. They stay in the cache, and a merge holds as many for each file.
func pieceRows(metrics int) int { return max(fewestRows, (12<<10)/(keyColumns+metrics)) }

// readBlock gives a block's selected series. It decodes the values only if there are any, and keeps no other rows.
func (s *scan) readBlock(page, rows int, emit func(*metric.Series) error) error {
	if err := s.selectSeries(page, rows); err != nil || len(s.wanted) == 0 {
		return err
	}
	if err := s.selectTimes(page, rows); err != nil || len(s.wanted) == 0 {
		return err
	}
	if err := s.startValues(page, rows); err != nil {
		return err
	}
	for rest := s.wanted; len(rest) > 0; {
		var count int
		rest, count = s.takePiece(rest)
		if err := s.decodePiece(count); err != nil {
			return err
		}
		if err := s.emitPiece(emit); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) startTexts(column, page, rows int) (err error) {
	at := &s.cursors[column]
	at.texts, err = s.readTexts(&s.columns[column], page, rows, at.texts)
	return err
}

// selectSeries splits a block by node and instance, and leaves in s.wanted the series that are selected.
func (s *scan) selectSeries(page, rows int) error {
	if err := cmp.Or(s.startTexts(nodeColumn, page, rows), s.startTexts(instanceColumn, page, rows)); err != nil {
		return err
	}
	s.wanted = s.wanted[:0]
	nodes, instances := s.cursors[nodeColumn].texts, s.cursors[instanceColumn].texts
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
			s.wanted = append(s.wanted, stretch{node, instance, start, end})
		}
	}
	return nil
}

// selectTimes cuts the wanted series down to the selected period.
func (s *scan) selectTimes(page, rows int) error {
	at, needed := &s.cursors[timeColumn], s.wanted[len(s.wanted)-1].to
	if err := s.startNumbers(&s.columns[timeColumn], page, rows, at); err != nil {
		return err
	}
	s.times = slices.Grow(s.times[:0], needed)[:needed]
	if err := at.numbers.read(s.times); err != nil {
		return err
	}
	kept := s.wanted[:0]
	for _, series := range s.wanted {
		times := s.times[series.from:series.to]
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
			kept = append(kept, series)
		}
	}
	s.wanted = kept
	return nil
}

// startValues loads the block's pages of all other columns.
func (s *scan) startValues(page, rows int) error {
	if err := cmp.Or(s.startTexts(jobColumn, page, rows), s.startNumbers(&s.columns[offsetColumn], page, rows, &s.cursors[offsetColumn])); err != nil {
		return err
	}
	for i, at := range s.positions {
		var err error
		if column := keyColumns + i; at >= 0 && s.file.metrics[at].typ == metric.Text {
			err = s.startTexts(column, page, rows)
		} else {
			err = s.startNumbers(&s.columns[column], page, rows, &s.cursors[column])
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", s.block.Schema.Metrics[i].Name, err)
		}
	}
	return nil
}

// takePiece fills s.piece and s.ranges from the first of some series, and splits only one that is too long for a piece.
func (s *scan) takePiece(series []stretch) (rest []stretch, rows int) {
	s.piece, s.ranges = s.piece[:0], s.ranges[:0]
	for len(series) > 0 && (rows == 0 || rows+series[0].to-series[0].from <= s.pieceRows) {
		taken := series[0]
		taken.to = min(taken.to, taken.from+s.pieceRows)
		series[0].from = taken.to
		if series[0].from == series[0].to {
			series = series[1:]
		}
		s.piece, rows = append(s.piece, taken), rows+taken.to-taken.from
		if last := len(s.ranges) - 1; last >= 0 && s.ranges[last].to == taken.from {
			s.ranges[last].to = taken.to
		} else {
			s.ranges = append(s.ranges, taken)
		}
	}
	return series, rows
}

// decodePiece fills s.block with the piece's rows.
func (s *scan) decodePiece(rows int) error {
	b := &s.block
	if len(s.allKnown) < rows {
		s.allKnown = slices.Repeat([]bool{true}, min(2*rows, s.pieceRows))
	}
	s.nulls.Reset(rows)
	offsets, err := s.readNumbers(&s.cursors[offsetColumn], s.ranges, rows, &s.offsets)
	if err != nil {
		return err
	}
	times := slices.Grow(b.Times[:0], rows)
	for _, r := range s.ranges {
		for _, bits := range s.times[r.from:r.to] {
			times = append(times, metric.Time(bits))
		}
	}
	b.Times, b.Offsets = times, slices.Grow(b.Offsets[:0], rows)[:rows]
	for row, known := range offsets.Known {
		b.Offsets[row] = metric.NoOffset
		if known {
			b.Offsets[row] = metric.Offset(offsets.Bits[row])
		}
	}
	b.Jobs = expand(b.Jobs, s.cursors[jobColumn].texts, s.ranges, rows)
	for i := range s.positions {
		b.Columns[i], err = s.decodeMetric(i, rows)
		if err != nil {
			return fmt.Errorf("column %s: %w", b.Schema.Metrics[i].Name, err)
		}
	}
	return nil
}

// decodeMetric returns the piece's rows of a selected metric.
func (s *scan) decodeMetric(i, rows int) (values metric.Vector, err error) {
	if s.positions[i] < 0 {
		return s.nulls, nil
	}
	at, v := &s.cursors[keyColumns+i], &s.values[i]
	stored, want := s.file.metrics[s.positions[i]].typ, s.block.Schema.Metrics[i].Type
	if stored == metric.Text {
		v.Reset(rows)
		v.Texts = expand(v.Texts, at.texts, s.ranges, rows)
		for i, text := range v.Texts {
			v.Known[i] = text != ""
		}
		return *v, nil
	}
	values, err = s.readNumbers(at, s.ranges, rows, v)
	if err != nil || stored == want || at.present == 0 {
		return values, err
	}
	v.Bits, v.Known, v.Texts = v.Bits[:rows], append(v.Known[:0], values.Known...), v.Texts[:0]
	for row := range v.Bits {
		v.Set(row, v.Get(row, stored).As(want))
	}
	return *v, nil
}

func (s *scan) emitPiece(emit func(*metric.Series) error) error {
	start := 0
	for _, series := range s.piece {
		end := start + series.to - series.from
		s.block.Node, s.block.Instance = series.node, series.instance
		if err := emit(s.block.SliceInto(&s.part, start, end)); err != nil {
			return err
		}
		start = end
	}
	return nil
}
