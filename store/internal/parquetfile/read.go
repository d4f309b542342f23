package parquetfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// Read returns the selected rows of a file.
func Read(dir disk.Dir, info Info, selection *merge.Selection) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		s := scan{info: info, selection: selection, yield: yield}
		if err := s.readFile(dir); err != nil && !errors.Is(err, errStopped) {
			yield(nil, fmt.Errorf("%s: %w", dir.Path(info.Name()), err))
		}
	}
}

var errStopped = errors.New("the caller wants no more rows")

type scan struct {
	info      Info
	selection *merge.Selection
	yield     func(*metric.Series, error) bool

	stored  metric.Schema
	sources []int
	keys    [keyColumns]metric.Vector
	rows    metric.Series
	part    metric.Series
}

func (s *scan) readFile(dir disk.Dir) error {
	input, err := dir.Open(s.info.Name())
	if err != nil {
		return err
	}
	defer input.Close()
	size, err := input.Size()
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(input, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(1024))
	if err != nil {
		return err
	}
	if version, _ := file.Lookup(formatKey); version != formatVersion {
		return fmt.Errorf("the file has format %q, and this version of Strobe reads %s", version, formatVersion)
	}
	described, _ := file.Lookup(schemaKey)
	if err := json.Unmarshal([]byte(described), &s.stored); err != nil {
		return fmt.Errorf("metadata %s: %w", schemaKey, err)
	}
	s.sources = s.selection.Schema.Positions(&s.stored)
	s.rows = metric.Series{Schema: s.selection.Schema, Interval: s.info.Interval, Columns: make([]metric.Vector, len(s.sources))}

	for _, group := range file.RowGroups() {
		chunks := group.ColumnChunks()
		if len(chunks) != keyColumns+len(s.stored.Metrics) {
			return errors.New("the columns do not match the file's metadata")
		}
		first, last, bounded := chunks[nodeColumn].(*parquet.FileColumnChunk).Bounds()
		if bounded && !s.selection.HasNodeWithin(first.String(), last.String()) {
			continue
		}
		if err := s.readGroup(chunks, int(group.NumRows())); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) readGroup(chunks []parquet.ColumnChunk, rows int) error {
	columns := make([]column, len(chunks))
	for i := range columns {
		columns[i].chunk = chunks[i]
		defer columns[i].close()
	}
	for ; rows > 0; rows -= stepRows {
		if err := s.readStep(columns, min(rows, stepRows)); err != nil {
			return err
		}
		if err := s.yieldSeries(); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) readStep(columns []column, n int) error {
	for i, typ := range [keyColumns]metric.Type{metric.Int, metric.Text, metric.Text, metric.Text, metric.Int} {
		if err := columns[i].read(&s.keys[i], typ, n); err != nil {
			return err
		}
	}
	s.rows.Times, s.rows.Offsets, s.rows.Jobs = s.rows.Times[:0], s.rows.Offsets[:0], s.keys[jobColumn].Texts
	for i := range n {
		offset := metric.NoOffset
		if s.keys[offsetColumn].Known[i] {
			offset = metric.Offset(s.keys[offsetColumn].Bits[i])
		}
		s.rows.Times, s.rows.Offsets = append(s.rows.Times, metric.Time(s.keys[timeColumn].Bits[i])), append(s.rows.Offsets, offset)
	}

	for i, source := range s.sources {
		vector := &s.rows.Columns[i]
		if source < 0 {
			vector.Reset(n)
			continue
		}
		stored, want := s.stored.Metrics[source].Type, s.selection.Schema.Metrics[i].Type
		if err := columns[keyColumns+source].read(vector, stored, n); err != nil {
			return fmt.Errorf("column %s: %w", s.stored.Metrics[source].Name, err)
		}
		for row := 0; row < n && stored != want; row++ {
			vector.Set(row, vector.Get(row, stored).As(want))
		}
	}
	return nil
}

// yieldSeries splits the rows just read by node and instance.
func (s *scan) yieldSeries() error {
	nodes, instances := s.keys[nodeColumn].Texts, s.keys[instanceColumn].Texts
	from, to := s.selection.Bounds(s.info.Interval)
	for start, end := 0, 0; start < len(nodes); start = end {
		for end < len(nodes) && nodes[end] == nodes[start] && instances[end] == instances[start] {
			end++
		}
		first, _ := slices.BinarySearch(s.rows.Times[start:end], from)
		last, _ := slices.BinarySearch(s.rows.Times[start:end], to+1)
		if first >= last || !s.selection.HasNode(nodes[start]) || !s.selection.HasInstance(instances[start]) {
			continue
		}
		s.rows.Node, s.rows.Instance = nodes[start], instances[start]
		if !s.yield(merge.Slice(&s.part, &s.rows, start+first, start+last), nil) {
			return errStopped
		}
	}
	return nil
}
