package merge

import (
	"strobe/internal/seq"
	"strobe/metric"
)

// HighestRevisions returns, of the rows of one series with the same time and
// job, the one with the highest value in the last column. It gives them
// without that column, under the given schema.
func HighestRevisions(source Source, schema *metric.Schema) Source {
	return seq.Of(func(emit func(*metric.Series) error) error {
		p := picker{kept: metric.Series{Schema: schema, Columns: make([]metric.Vector, len(schema.Metrics))}, rowOf: map[string]int{}}
		for s, err := range source {
			if err != nil {
				return err
			}
			for i := range s.Len() {
				if p.endsBefore(s, i) {
					if err := p.flush(emit); err != nil {
						return err
					}
				}
				p.add(s, i)
			}
		}
		return p.flush(emit)
	})
}

type picker struct {
	kept      metric.Series
	revisions []uint64
	// rowOf finds each job's row among those of the latest time.
	rowOf map[string]int
}

// endsBefore reports whether the kept rows should be given before row i of s is added.
func (p *picker) endsBefore(s *metric.Series, i int) bool {
	const mostRows = 1024
	k, n := &p.kept, p.kept.Len()
	return n > 0 && (k.Node != s.Node || k.Instance != s.Instance ||
		k.Times[n-1] != s.Times[i] && (n >= mostRows || k.Interval != s.Interval))
}

func (p *picker) flush(emit func(*metric.Series) error) (err error) {
	if p.kept.Len() > 0 {
		err = emit(&p.kept)
	}
	p.kept.Reset()
	p.revisions = p.revisions[:0]
	return err
}

func (p *picker) add(s *metric.Series, i int) {
	k, revision := &p.kept, s.Columns[len(s.Columns)-1].Bits[i]
	if k.Len() == 0 || k.Times[k.Len()-1] != s.Times[i] {
		clear(p.rowOf)
	}
	// Only a rule by job has several rows for one time. Elsewhere, late data may change a row's job.
	key := ""
	if k.Schema.Reduces.By == metric.ByJob {
		key = s.Jobs[i]
	}
	row, known := p.rowOf[key]
	if !known {
		k.Node, k.Instance, k.Interval, row = s.Node, s.Instance, s.Interval, k.Len()
		k.AddRow(s.Times[i], s.Offsets[i], "")
		p.revisions, p.rowOf[key] = append(p.revisions, revision), row
		for c := range k.Columns {
			k.Columns[c].Append(metric.Value{})
		}
	}
	if revision >= p.revisions[row] {
		k.Jobs[row], p.revisions[row] = s.Jobs[i], revision
		for c := range k.Columns {
			k.Columns[c].Set(row, s.Value(i, c))
		}
	}
}
