package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"strobe/metric"
)

// checkSamples checks a site that has been shut down: each sample that a node
// took is stored once or lies in a gap record, and the gaps are the given ones,
// as "node reason".
func (s *site) checkSamples(wantGaps ...string) {
	t := s.t
	t.Helper()
	rows, gaps := s.query("file"), s.query("gaps")
	equal(t, "gaps", columns(gaps, "node", "instance"), wantGaps)
	s.checkCopies("file", rows)
	for _, node := range s.nodes {
		for i, life := range node.lives {
			stored := 0
			for _, r := range rows {
				if r["node"] == node.name && life.holds(readAt(t, r)) {
					stored++
				}
			}
			// Reads are noted late, if anything, so only the start of a gap is exact.
			owed := slices.DeleteFunc(slices.Clone(life.reads), func(at time.Time) bool {
				return slices.ContainsFunc(gaps, func(gap row) bool {
					from, to := boundsOf(t, gap)
					return gap["node"] == node.name && from.Before(life.ended) && to.After(life.reads[0]) && !at.Before(from) && !at.After(to.Add(notedWithin))
				})
			})
			if len(life.reads) == 0 || stored < len(owed) || stored > len(life.reads) {
				t.Errorf("in life %d, %s took %d samples, %d of them outside gaps, and %d are stored", i+1, node.name, len(life.reads), len(owed), stored)
			}
		}
	}
}

// notedWithin is how long after its tick a read at the end of a gap may be tallied.
const notedWithin = time.Second

func (l *life) holds(at time.Time) bool { return at.After(l.began) && at.Before(l.ended) }

func readAt(t *testing.T, r row) time.Time {
	return instant(t, r["time"]).Add(time.Duration(number(t, r["offset_us"])) * time.Microsecond)
}

func boundsOf(t *testing.T, gap row) (from, to time.Time) {
	from = instant(t, gap["time"])
	return from, from.Add(time.Duration(number(t, gap["duration_us"])) * time.Microsecond)
}

// checkCopies checks that a query's rows are distinct, and are those of the files.
func (c *cluster) checkCopies(set string, rows []row) {
	t := c.t
	t.Helper()
	sorted := func(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
	keys := sorted(columns(rows, "time", "node", "instance"))
	equal(t, set+" in a query", keys, slices.Compact(slices.Clone(keys)))
	var inParquet []string
	for _, path := range c.files("parquet", set) {
		rows, err := parquet.ReadFile[struct {
			Time     time.Time `parquet:"time,timestamp(microsecond)"`
			Node     string    `parquet:"node"`
			Instance string    `parquet:"instance,optional"`
		}](path)
		check(t, err)
		for _, r := range rows {
			inParquet = append(inParquet, metric.TimeOf(r.Time).String()+" "+r.Node+" "+r.Instance)
		}
	}
	equal(t, set+" in Parquet", sorted(inParquet), keys)
	var names []string
	for name := range rows[0] {
		names = append(names, name)
	}
	equal(t, set+" in CSV", sorted(columns(c.csvRows(set), names...)), sorted(columns(rows, names...)))
}
