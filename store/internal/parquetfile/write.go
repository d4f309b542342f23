package parquetfile

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/merge"
)

const (
	// A row group is the unit that a query for some nodes can skip.
	rowGroupValues = 2 << 20
	// A reader holds one page of each column of each file in a day.
	pageBytes = 64 << 10
	// stepRows is how many rows go to or come from the library at a time.
	stepRows = 1024
)

// Write makes the sorted rows of source the durable content of a file, and
// returns their first and last tick.
func Write(dir disk.Dir, name string, schema *metric.Schema, interval time.Duration, source merge.Source) (from, to metric.Time, err error) {
	file, err := dir.Create(name)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := file.Truncate(0); err != nil {
		return 0, 0, err
	}
	described, err := json.Marshal(schema)
	if err != nil {
		return 0, 0, err
	}
	w := writer{out: parquet.NewGenericWriter[any](io.NewOffsetWriter(file, 0), parquetSchema(schema),
		parquet.Compression(&parquet.Zstd),
		parquet.PageBufferSize(pageBytes),
		parquet.DataPageStatistics(false),
		parquet.KeyValueMetadata(formatKey, formatVersion),
		parquet.KeyValueMetadata(schemaKey, string(described)),
		parquet.KeyValueMetadata(intervalKey, strconv.FormatInt(interval.Microseconds(), 10)),
	)}

	from = metric.MaxTime
	var part metric.Series
	for series, err := range source {
		for at := 0; err == nil && at < series.Len(); at += stepRows {
			err = w.write(merge.Slice(&part, series, at, min(at+stepRows, series.Len())))
		}
		if err != nil {
			return 0, 0, err
		}
		from, to = min(from, series.Times[0]), max(to, series.Times[series.Len()-1])
	}
	if err := w.out.Close(); err != nil {
		return 0, 0, err
	}
	return from, to, file.Sync()
}

type writer struct {
	out         *parquet.GenericWriter[any]
	values      []parquet.Value
	groupValues int
}

func (w *writer) write(s *metric.Series) error {
	for column, out := range w.out.ColumnWriters() {
		w.fill(s, column)
		if _, err := out.WriteRowValues(w.values); err != nil {
			return err
		}
	}
	if w.groupValues += s.Len() * (keyColumns + len(s.Columns)); w.groupValues < rowGroupValues {
		return nil
	}
	w.groupValues = 0
	return w.out.Flush()
}

// fill sets w.values to one column of s.
func (w *writer) fill(s *metric.Series, column int) {
	values, null := w.values[:0], parquet.NullValue().Level(0, 0, column)
	switch column {
	case timeColumn:
		for _, t := range s.Times {
			values = append(values, parquet.Int64Value(int64(t)).Level(0, 0, column))
		}
	case nodeColumn, instanceColumn:
		name := textValue(s.Node, column).Level(0, 0, column)
		if column == instanceColumn {
			name = textValue(s.Instance, column)
		}
		for range s.Times {
			values = append(values, name)
		}
	case jobColumn:
		for i, job := range s.Jobs {
			if i > 0 && job == s.Jobs[i-1] {
				values = append(values, values[i-1])
			} else {
				values = append(values, textValue(job, column))
			}
		}
	case offsetColumn:
		for _, offset := range s.Offsets {
			if offset == metric.NoOffset {
				values = append(values, null)
			} else {
				values = append(values, parquet.Int64Value(int64(offset)).Level(0, 1, column))
			}
		}
	default:
		vector, typ := &s.Columns[column-keyColumns], s.Schema.Metrics[column-keyColumns].Type
		for i, bits := range vector.Bits {
			switch {
			case !vector.Known[i]:
				values = append(values, null)
			case typ == metric.Text:
				values = append(values, textValue(vector.Texts[i], column))
			case typ == metric.Float:
				values = append(values, parquet.DoubleValue(math.Float64frombits(bits)).Level(0, 1, column))
			default:
				values = append(values, parquet.Int64Value(int64(bits)).Level(0, 1, column))
			}
		}
	}
	w.values = values
}

func textValue(text string, column int) parquet.Value {
	if text == "" {
		return parquet.NullValue().Level(0, 0, column)
	}
	return parquet.ByteArrayValue([]byte(text)).Level(0, 1, column)
}
