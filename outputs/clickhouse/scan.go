package clickhouse

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store"
)

// where returns a condition that all selected rows meet, within the given ticks.
func (k *catalog) where(selection *store.Selection, first, last metric.Time) string {
	from, to := selection.Bounds(k.longestInterval(selection.Schema.Set))
	nodes := roughlyAmong("node", selection.Nodes)
	if selection.FromNode != "" {
		nodes += " AND node >= " + literal(selection.FromNode)
	}
	if selection.BeforeNode != "" {
		nodes += " AND node < " + literal(selection.BeforeNode)
	}
	return fmt.Sprintf("time >= %d AND time <= %d AND %s AND %s", max(from, first), min(to, last), nodes, roughlyAmong("instance", selection.Instances))
}

const day = 24 * time.Hour

// Days implements store.RawRows.
func (k *catalog) Days(ctx context.Context, selection *store.Selection) (days []metric.Time, err error) {
	from, to := selection.Bounds(k.longestInterval(selection.Schema.Set))
	first, last := max(from, 0).Truncate(day), min(to, metric.MaxTime).Truncate(day)
	if last <= first.Add(day) { // too few to be worth a query
		for start := first; start <= last; start = start.Add(day) {
			days = append(days, start)
		}
		return days, nil
	}
	listing := fmt.Sprintf("(SELECT DISTINCT toInt64(%s) AS _day FROM %s WHERE %s) ORDER BY _day",
		rowDay, k.client.table(selection.Schema.Set), k.where(selection, 0, metric.MaxTime))
	err = k.client.eachRow(ctx, anyServer, []field{{name: "_day", typ: metric.Int}}, listing, func(b block, row int) error {
		days = append(days, metric.Time(int64(b[0].Bits[row])*day.Microseconds()))
		return nil
	})
	return days, err
}

// Rows implements store.RawRows. Of a reduced set it gives each root's highest revisions, merged.
func (k *catalog) Rows(ctx context.Context, selection *store.Selection, from, to metric.Time) iter.Seq2[*metric.Series, error] {
	return seq.Of(func(emit func(*metric.Series) error) error {
		if selection.Schema.Reduces != (metric.Reduction{}) {
			return k.reducedRows(ctx, selection, from, to, emit)
		}
		return k.scan(ctx, selection, from, to, func(p part) error { return emit(p.Series) })
	})
}

// part is a series, with the store that each row came from.
type part struct {
	*metric.Series
	stores []string
}

// rowID is what a row that was sent twice has in common with itself.
type rowID struct {
	node, instance, store string
	time, place           uint64
}

// scan drops repeats itself, since FINAL would have the servers read much more.
func (k *catalog) scan(ctx context.Context, selection *store.Selection, first, last metric.Time, emit func(part) error) error {
	set, fields := selection.Schema.Set, slices.Clone(keyFields[:])
	sources := make([]int, len(selection.Schema.Metrics))
	for i, at := range selection.Schema.Positions(k.columns[set]) {
		name := columnOf(selection.Schema.Metrics[i].Name)
		sources[i] = slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if at < 0 {
			sources[i] = -1
		} else if sources[i] < 0 {
			sources[i], fields = len(fields), append(fields, field{name: name})
		}
	}
	c := cutter{selection: selection, sources: sources, emit: emit}
	statement := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s", list(fields, field.quotedName), k.client.table(set), k.where(selection, first, last), rowOrder)
	return k.client.query(ctx, anyServer, keyFields[:], statement, func(b block) error {
		if len(b) != len(fields) {
			return fmt.Errorf("ClickHouse: the answer has %d columns, and not %d", len(b), len(fields))
		}
		if err := c.load(b); err != nil {
			return err
		}
		return c.cut(b)
	})
}

// cutter cuts blocks into series.
type cutter struct {
	selection *store.Selection
	// sources has the place in a block of each selected column, or -1.
	sources []int
	emit    func(part) error

	whole, piece metric.Series
	previous     rowID
}

func (c *cutter) load(b block) error {
	w := &c.whole
	w.Schema, w.Times, w.Offsets, w.Jobs, w.Columns = c.selection.Schema, w.Times[:0], w.Offsets[:0], b[atJob].Texts, w.Columns[:0]
	for row, tick := range b[atTime].Bits {
		offset := metric.NoOffset
		if b[atOffset].Known[row] {
			offset = metric.Offset(b[atOffset].Bits[row])
		}
		w.Times, w.Offsets = append(w.Times, metric.Time(tick)), append(w.Offsets, offset)
	}
	for i, m := range w.Schema.Metrics {
		switch at := c.sources[i]; {
		case at < 0:
			w.Columns = append(w.Columns, nulls(field{typ: m.Type}, b.rows()).Vector)
		case b[at].typ.Widen(m.Type) != m.Type:
			return fmt.Errorf("a root is widening the column %s of %s in ClickHouse; ask again", m.Name, w.Schema.Set)
		default:
			w.Columns = append(w.Columns, b[at].as(m.Type).Vector)
		}
	}
	return nil
}

func (c *cutter) cut(b block) error {
	w, start := &c.whole, 0
	give := func(end int) error {
		if start >= end {
			return nil
		}
		return c.emit(part{w.SliceInto(&c.piece, start, end), b[atStore].Texts[start:end]})
	}
	var from, to metric.Time
	var selected bool
	for row, tick := range w.Times {
		id := rowID{b[atNode].Texts[row], b[atInstance].Texts[row], b[atStore].Texts[row], uint64(tick), b[atPlace].Bits[row]}
		interval := time.Duration(b[atInterval].Bits[row]) * time.Microsecond
		if row == 0 || id.node != w.Node || id.instance != w.Instance || interval != w.Interval {
			if err := give(row); err != nil {
				return err
			}
			start, w.Node, w.Instance, w.Interval = row, id.node, id.instance, interval
			selected = c.selection.HasNode(w.Node) && c.selection.HasInstance(w.Instance)
			from, to = c.selection.Bounds(interval)
		}
		if !selected || tick < from || tick > to || id == c.previous {
			if err := give(row); err != nil {
				return err
			}
			start = row + 1
		}
		c.previous = id
	}
	return give(w.Len())
}
