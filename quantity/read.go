package quantity

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// Margin is the store.Query.Margin that reaches the readings around a period, even if the nearest are lost.
const Margin = 3

// Data is where rows come from. It must be safe for concurrent use, as a store.View is.
type Data interface {
	// Sets returns the names of all sets, reduced ones included.
	Sets() []string
	// Schema returns the union of a set's columns, or nil if there is no such set.
	Schema(set string) *metric.Schema
	// Scan is store.Reader.Scan.
	Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error]
}

// Reader reads a quantity, on each node from the first source that has anything for it.
type Reader struct {
	Data Data
	// Rows has the nodes, the period and the resolution.
	Rows store.Query
	// Extremes and Capacity ask for those fields of the Points.
	Extremes, Capacity bool
	// Expected must have every node that may have rows, if Rows names none. Once a set has
	// answered for some nodes, its other sources are tried only for the rest of these.
	Expected []string
	// Group is Evaluator.Group.
	Group func(*metric.Series) string
	// Admit, if set, sees each series that is used, with its interval. Its error ends the reading.
	Admit func(source *Source, s *metric.Series, interval metric.Time) error
	// Emit takes the results, and reports whether it found a value in them.
	Emit func(source *Source, stretch *Stretch) (used bool)
}

// Read reads q, which must have come from In.
func (r *Reader) Read(ctx context.Context, q Quantity) error {
	for batch, err := range q.Batches(ctx, r.Data, r.Rows, r.Expected) {
		if err == nil {
			err = r.readBatch(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readBatch(ctx context.Context, q Batch) error {
	// chosen has each node's source.
	chosen := map[string]*Source{}
	// answered has the sets in which some node has found its source.
	answered := map[string]bool{}
	for i := range q.Sources {
		source, nodes := &q.Sources[i], q.Rows.Nodes
		// With no list of nodes, a second pass over a set would read all of it again.
		all := len(nodes) == 0 && !answered[source.Set]
		if len(nodes) == 0 && !all {
			nodes = r.Expected
		}
		rows := q.Rows
		rows.Nodes = slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return chosen[node] != nil })
		if len(rows.Nodes) == 0 && !all {
			continue
		}
		before := len(chosen)
		if err := r.readSource(ctx, source, rows, chosen); err != nil {
			return err
		}
		answered[source.Set] = answered[source.Set] || len(chosen) > before
	}
	return nil
}

func (r *Reader) readSource(ctx context.Context, source *Source, rows store.Query, chosen map[string]*Source) error {
	e := Evaluator{Source: *source, Group: r.Group, Emit: func(stretch *Stretch) {
		if r.Emit(source, stretch) {
			chosen[stretch.Node] = source
		}
	}}
	if !r.Capacity {
		e.Source.Capacity = ""
	}
	e.Ask(&rows, r.Extremes)
	for s, err := range r.Data.Scan(ctx, rows) {
		if err != nil {
			return err
		}
		if cmp.Or(chosen[s.Node], source) != source {
			continue
		}
		interval, selected := e.Add(s)
		if selected && r.Admit != nil {
			if err := r.Admit(source, s, interval); err != nil {
				return err
			}
		}
	}
	e.Close()
	return nil
}

// Reductions returns the schemas of the reduced sets, by the set that they are made from.
func Reductions(data Data) map[string][]*metric.Schema {
	schemas := map[string][]*metric.Schema{}
	for _, name := range data.Sets() {
		if schema := data.Schema(name); schema != nil && schema.Reduces.Set != "" {
			schemas[schema.Reduces.Set] = append(schemas[schema.Reduces.Set], schema)
		}
	}
	return schemas
}

// ReductionsOf returns those of one set.
func ReductionsOf(data Data, set string) []*metric.Schema { return Reductions(data)[set] }

// SetsByNode returns the schemas of a set and of its reductions by node, where they exist.
func SetsByNode(data Data, set string) []*metric.Schema {
	return slices.DeleteFunc(append(ReductionsOf(data, set), data.Schema(set)), func(schema *metric.Schema) bool {
		return schema == nil || schema.Set != set && schema.Reduces.By != metric.ByNode
	})
}

// Instances returns, for each of the nodes, the sorted names of the instances
// that a set has between two times, also those whose rows are all null. With no
// nodes it returns those of all.
func Instances(ctx context.Context, data Data, set string, nodes []string, from, to metric.Time) (map[string][]string, error) {
	found := map[string][]string{}
	for _, schema := range SetsByNode(data, set) {
		const windows = 100
		rows := store.Query{
			Set: schema.Set, Metrics: []string{schema.Metrics[0].Name}, Nodes: nodes,
			From: from, To: to, Margin: Margin, Resolution: to.Sub(from) / windows,
		}
		for s, err := range data.Scan(ctx, rows) {
			if err != nil {
				return nil, fmt.Errorf("reading set %s: %w", schema.Set, err)
			}
			if i, has := slices.BinarySearch(found[s.Node], s.Instance); !has {
				found[s.Node] = slices.Insert(found[s.Node], i, s.Instance)
			}
		}
	}
	return found, nil
}
