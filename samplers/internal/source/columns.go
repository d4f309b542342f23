package source

import (
	"slices"
	"strconv"

	"strobe/metric"
)

// Columns is a schema that grows as a source shows new keys. Each key gets a
// column of its own, whatever characters it has.
type Columns struct {
	schema *metric.Schema
	// shared is set once schema has been handed out, and so may not change.
	shared bool
	byKey  map[string]int
	names  map[string]bool
}

// NewColumns starts a schema with the given metrics.
func NewColumns(set string, fixed ...metric.Metric) *Columns {
	c := &Columns{
		schema: &metric.Schema{Set: set, Metrics: slices.Clone(fixed)},
		byKey:  map[string]int{},
		names:  map[string]bool{},
	}
	for _, m := range fixed {
		c.names[m.Name] = true
	}
	return c
}

// Schema returns the columns so far. The pointer changes only when they do.
func (c *Columns) Schema() *metric.Schema {
	c.shared = true
	return c.schema
}

// Lookup returns what Add returned for key. It does not allocate.
func (c *Columns) Lookup(key []byte) (column int, ok bool) {
	column, ok = c.byKey[string(key)]
	return column, ok
}

// Add returns the column for key, and makes one from m if the key is new. A
// name that is taken gets a number before its unit. The result is -1 if the
// name is unusable or the set is full.
func (c *Columns) Add(key string, m metric.Metric) int {
	if column, ok := c.byKey[key]; ok {
		return column
	}
	if len(c.schema.Metrics) >= metric.MaxMetrics {
		return -1
	}
	stem, suffix := m.Name, ""
	if cut := len(m.Name) - len(m.Unit) - 1; cut > 0 && m.Name[cut:] == "_"+m.Unit {
		stem, suffix = m.Name[:cut], m.Name[cut:]
	}
	for n := 2; c.names[m.Name]; n++ {
		m.Name = stem + "_" + strconv.Itoa(n) + suffix
	}
	if (&metric.Schema{Set: c.schema.Set, Metrics: []metric.Metric{m}}).Validate() != nil {
		return -1
	}
	if c.shared {
		c.schema, c.shared = &metric.Schema{Set: c.schema.Set, Metrics: slices.Clone(c.schema.Metrics)}, false
	}
	column := len(c.schema.Metrics)
	c.schema.Metrics = append(c.schema.Metrics, m)
	c.byKey[key], c.names[m.Name] = column, true
	return column
}
