package ldms

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"strobe/internal/csvtext"
	"strobe/metric"
)

// Rows calls visit for each row with a tick in the given range, sorted by day, node, instance and time.
type Rows func(from, to metric.Time, visit func(s *metric.Series, row int) error) error

// Write writes rows as store_csv would. It goes over them twice, since the header depends on their instances.
func Write(out io.Writer, schema *metric.Schema, rows Rows) error {
	instances, minutes, leastSpacing := map[string]bool{}, map[metric.Time]bool{}, time.Minute
	err := rows(0, metric.MaxTime, func(s *metric.Series, i int) error {
		instances[s.Instance], minutes[s.Times[i].Truncate(time.Minute)] = true, true
		if i > 0 && s.Times[i] > s.Times[i-1] {
			leastSpacing = min(leastSpacing, s.Times[i].Sub(s.Times[i-1]))
		}
		return nil
	})
	if err != nil {
		return err
	}
	w := writer{out: bufio.NewWriterSize(out, 64<<10), wide: isWide(schema.Set), held: map[heldKey]*heldRow{}, instances: instances}
	w.fields = append([]field{
		{name: "component_id", column: schema.Index("component_id"), scale: 1, absent: "0"},
		{name: "job_id", column: jobField, absent: "0"},
		{name: "app_id", column: schema.Index("app_id"), scale: 1, absent: "0"},
	}, outputFields(schema, slices.Sorted(maps.Keys(instances)))...)
	w.line = append(w.line, "#Time,Time_usec,ProducerName"...)
	for _, f := range w.fields {
		w.line = csvtext.Append(append(w.line, ','), f.name)
	}
	if _, err := w.out.Write(append(w.line, '\n')); err != nil {
		return err
	}
	// A node's rows are held until all its instances have come, so a long period is taken in parts.
	const mostHeld = 2 << 20
	perMinute := max(1, len(instances)*len(schema.Metrics)*int(time.Minute/leastSpacing))
	for part := range slices.Chunk(slices.Sorted(maps.Keys(minutes)), max(1, mostHeld/perMinute)) {
		if err := cmp.Or(rows(part[0], part[len(part)-1].Add(time.Minute)-1, w.hold), w.release()); err != nil {
			return err
		}
	}
	return w.out.Flush()
}

type heldKey struct {
	tick     metric.Time
	instance string
}

// heldRow is a line of the output.
type heldRow struct {
	at  metric.Time
	job string
	// values is keyed by instance, or by "" unless the layout is wide.
	values map[string][]metric.Value
	// first has the values that all instances repeat.
	first []metric.Value
}

type writer struct {
	out       *bufio.Writer
	fields    []field
	wide      bool
	instances map[string]bool
	node      string
	held      map[heldKey]*heldRow
	line      []byte
}

func (w *writer) hold(s *metric.Series, i int) error {
	if s.Node != w.node {
		if err := w.release(); err != nil {
			return err
		}
		w.node = s.Node
	}
	key, instance := heldKey{s.Times[i], s.Instance}, ""
	if w.wide {
		key.instance, instance = "", s.Instance
		if !w.instances[instance] {
			return fmt.Errorf("instance %q appeared after the header was written; try again", instance)
		}
	}
	values := make([]metric.Value, len(s.Columns))
	for column := range values {
		values[column] = s.Value(i, column)
	}
	row := w.held[key]
	if row == nil {
		row = &heldRow{at: s.At(i), values: map[string][]metric.Value{}, first: values}
		w.held[key] = row
	}
	row.job, row.values[instance] = cmp.Or(row.job, s.Jobs[i]), values
	return nil
}

func (w *writer) release() error {
	defer clear(w.held)
	for _, key := range slices.SortedFunc(maps.Keys(w.held), func(a, b heldKey) int {
		return cmp.Or(cmp.Compare(a.tick, b.tick), cmp.Compare(a.instance, b.instance))
	}) {
		row := w.held[key]
		seconds, micros := int64(row.at)/1e6, int64(row.at)%1e6
		w.line = fmt.Appendf(w.line[:0], "%d.%06d,%d,%s", seconds, micros, micros, w.node)
		for i, f := range w.fields {
			const keyFields = 3
			values := row.values[f.instance]
			if i < keyFields {
				values = row.first
			}
			w.line = append(w.line, ',')
			switch {
			case f.column == jobField:
				w.line = csvtext.Append(w.line, cmp.Or(row.job, f.absent))
			case f.column == instanceField:
				w.line = csvtext.Append(w.line, key.instance)
			case values == nil, f.column == noField, i < keyFields && values[f.column].IsNull():
				w.line = append(w.line, f.absent...)
			case f.column == enabledField:
				w.line = append(w.line, '1')
			case values[f.column].Type() == metric.Text:
				w.line = csvtext.Append(w.line, values[f.column].String())
			default:
				w.line = unscale(values[f.column], f.scale).Append(w.line)
			}
		}
		if _, err := w.out.Write(append(w.line, '\n')); err != nil {
			return err
		}
	}
	return nil
}
