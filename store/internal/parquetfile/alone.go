package parquetfile

import (
	"cmp"
	"iter"

	"strobe/internal/disk"
	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// WriteAlone writes a file that belongs to no store. The series may be of several days, and in any order.
func WriteAlone(dir disk.Dir, name string, schema *metric.Schema, rows iter.Seq2[*metric.Series, error]) error {
	// Nothing will merge it, so it is written as the last level is.
	out, err := create(dir, name, Info{Level: 2}, schema)
	if err != nil {
		return err
	}
	w := &writer{output: out}
	var last metric.Time
	err = seq.Each(rows, func(s *metric.Series) error {
		// Each row group says that it is sorted, so one ends where the order begins again.
		g := w.groupOf(s.Instance)
		if cmp.Or(cmp.Compare(s.Node, g.node), cmp.Compare(s.Instance, g.instance), cmp.Compare(s.Times[0], last)) < 0 {
			if err := w.finishGroup(g); err != nil {
				return err
			}
		}
		last = s.Times[s.Len()-1]
		return w.write(merge.Batch{Rows: s})
	})
	if err == nil {
		err = w.finish()
	}
	if err == nil {
		err = w.close()
	}
	if err != nil {
		_ = w.file.Close() // the first error says more
	}
	return err
}
