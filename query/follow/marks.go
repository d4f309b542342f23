package follow

import (
	"maps"

	"strobe/metric"
)

// Key names a run of rows in which no tick comes twice.
type Key struct{ Node, Instance, Job string }

// KeyOf returns the key of row i. Jobs can share a node and an instance, as in
// a reduction by job. In one by node, a revision can change the job of a row.
func KeyOf(s *metric.Series, i int) Key {
	if s.Schema.Reduces.By == "node" {
		return Key{Node: s.Node, Instance: s.Instance}
	}
	return Key{s.Node, s.Instance, s.Jobs[i]}
}

// Marks has the latest tick that was given of each key.
type Marks map[Key]metric.Time

// Fresh returns the rows of s that are later than their marks, and moves those.
func (m Marks) Fresh(s *metric.Series) *metric.Series {
	return s.Keep(func(i int) bool {
		key := KeyOf(s, i)
		if s.Times[i] <= m[key] {
			return false
		}
		m[key] = s.Times[i]
		return true
	})
}

// Forget drops the marks before a time, from before which no more rows will come.
func (m Marks) Forget(before metric.Time) {
	maps.DeleteFunc(m, func(_ Key, mark metric.Time) bool { return mark < before })
}
