package follow

import (
	"maps"

	"strobe/metric"
)

// Key names a sequence of rows in which no tick comes twice.
type Key struct{ Node, Instance, Job string }

// KeyOf returns the key of row i. Jobs can share a node and an instance, as in
// a reduction by job. In one by node, a revision can change the job of a row.
func KeyOf(s *metric.Series, i int) Key {
	if s.Schema.Reduces.By == metric.ByNode {
		return Key{Node: s.Node, Instance: s.Instance}
	}
	return Key{s.Node, s.Instance, s.Jobs[i]}
}

// Watermarks has the latest tick that was given of each key.
type Watermarks map[Key]metric.Time

// Advance returns the rows of s that are later than their watermarks, and raises those.
func (m Watermarks) Advance(s *metric.Series) *metric.Series {
	return s.Keep(func(i int) bool {
		key := KeyOf(s, i)
		if s.Times[i] <= m[key] {
			return false
		}
		m[key] = s.Times[i]
		return true
	})
}

// Prune drops the watermarks before a time, from before which no more rows will come.
func (m Watermarks) Prune(before metric.Time) {
	maps.DeleteFunc(m, func(_ Key, watermark metric.Time) bool { return watermark < before })
}
