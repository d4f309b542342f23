package parquetfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	yielding  bool

	stored  metric.Schema
	sources []int
	keys    [keyColumns]metric.Vector
	rows    metric.Series
	part    metric.Series
}

func (s *scan) readFile(dir disk.Dir) (err error) {
	input, err := dir.Open(s.info.Name())
	if err != nil {
		return err
	}
	defer input.Close()
	defer func() {
		// The library panics on some damage. A panic of the caller's goes on.
		if !s.yielding {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the file is damaged: %v", cause)
			}
		}
	}()
	file, err := s.open(input)
	if err != nil {
		return err
	}
	s.rows = metric.Series{Schema: s.selection.Schema, Interval: s.info.Interval, Columns: make([]metric.Vector, len(s.sources))}
	for _, group := range file.RowGroups() {
		chunks := group.ColumnChunks()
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

// open reads the footer. Unlike the pages it has no checksum, so what it says
// twice is compared.
func (s *scan) open(input disk.File) (*parquet.File, error) {
	size, err := input.Size()
	if err != nil {
		return nil, err
	}
	// The library would allocate whatever length the file's last bytes claim.
	var trailer [8]byte
	if _, err := input.ReadAt(trailer[:], max(0, size-8)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if int64(binary.LittleEndian.Uint32(trailer[:])) > size {
		return nil, errors.New("the file is cut short or damaged")
	}
	file, err := parquet.OpenFile(input, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(1024))
	if err != nil {
		return nil, err
	}
	if version, _ := file.Lookup(formatKey); version != formatVersion {
		return nil, fmt.Errorf("the file has format %q, and this version of Strobe reads %s", version, formatVersion)
	}
	described, _ := file.Lookup(schemaKey)
	if err := json.Unmarshal([]byte(described), &s.stored); err != nil {
		return nil, fmt.Errorf("metadata %s: %w", schemaKey, err)
	}
	fields, rows := file.Schema().Fields(), int64(0)
	for _, group := range file.RowGroups() {
		rows += group.NumRows()
	}
	sameName := func(field parquet.Field, m metric.Metric) bool { return field.Name() == m.Name }
	if rows != file.NumRows() || len(fields) < keyColumns || !slices.EqualFunc(fields[keyColumns:], s.stored.Metrics, sameName) {
		return nil, errors.New("the rows and columns do not match the file's metadata")
	}
	s.sources = s.selection.Schema.Positions(&s.stored)
	for i, source := range s.sources {
		if want := s.selection.Schema.Metrics[i]; source >= 0 && s.stored.Metrics[source].Type.Widen(want.Type) != want.Type {
			return nil, fmt.Errorf("column %s is %s, and the store's manifest says %s", want.Name, s.stored.Metrics[source].Type, want.Type)
		}
	}
	return file, nil
}

func (s *scan) readGroup(chunks []parquet.ColumnChunk, rows int) error {
	keys, values := make([]column, keyColumns), make([]column, len(s.sources))
	for i := range keys {
		keys[i].chunk = chunks[i]
		defer keys[i].close()
	}
	for i, source := range s.sources {
		if source >= 0 {
			values[i].chunk = chunks[keyColumns+source]
			defer values[i].close()
		}
	}
	for ; rows > 0; rows -= stepRows {
		if err := s.readStep(keys, values, min(rows, stepRows)); err != nil {
			return err
		}
		if err := s.yieldSeries(); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) readStep(keys, values []column, n int) error {
	for i, typ := range [keyColumns]metric.Type{metric.Int, metric.Text, metric.Text, metric.Text, metric.Int} {
		if err := keys[i].read(&s.keys[i], typ, n); err != nil {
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
		if err := values[i].read(vector, stored, n); err != nil {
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
		if times := s.rows.Times[start:end]; !slices.IsSorted(times) || times[0] < s.info.From || times[len(times)-1] > s.info.To {
			return errors.New("the times are out of order, or not those that the file's name gives")
		}
		first, _ := slices.BinarySearch(s.rows.Times[start:end], from)
		last, _ := slices.BinarySearch(s.rows.Times[start:end], to+1)
		if first >= last || !s.selection.HasNode(nodes[start]) || !s.selection.HasInstance(instances[start]) {
			continue
		}
		s.rows.Node, s.rows.Instance = nodes[start], instances[start]
		part := merge.Slice(&s.part, &s.rows, start+first, start+last)
		s.yielding = true
		more := s.yield(part, nil)
		if s.yielding = false; !more {
			return errStopped
		}
	}
	return nil
}
