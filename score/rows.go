package score

import (
	"context"
	"fmt"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/quantity"
	"strobe/store"
)

// RowsRemain reports whether the store still has rows as fine as those from which one of a job's resources
// was scored, whatever the rules would now make of them. The oldest day expires first, so it looks at the job's first.
func RowsRemain(ctx context.Context, src Source, job *metric.Job, scored *Resource) (bool, error) {
	const day = 24 * time.Hour
	query := store.Query{Nodes: job.Nodes(), From: job.Start, To: min(job.End, job.Start.Truncate(day).Add(day)-1), Margin: 1, RawOnly: !scored.Reduced}
	for _, set := range setsOf(scored.Name) {
		for _, schema := range quantity.SetsByNode(src, set) {
			query.Set, query.Metrics = schema.Set, []string{schema.Metrics[0].Name}
			for chunk, err := range src.Scan(ctx, query) {
				if err != nil {
					return false, fmt.Errorf("reading set %s: %w", schema.Set, err)
				}
				if scored.ResolutionSeconds == nil || chunk.Interval.Seconds() <= *scored.ResolutionSeconds {
					return true, nil
				}
			}
		}
	}
	return false, nil
}

// setsOf returns the sets from which a resource may be scored.
func setsOf(resource string) []string {
	if resource == timeInMPI().Name {
		return []string{appset.Schema.Set}
	}
	var sets []string
	for _, f := range families() {
		for _, q := range f.quantities {
			for _, source := range q.Sources {
				if q.Name == resource && !slices.Contains(sets, source.Set) {
					sets = append(sets, source.Set)
				}
			}
		}
	}
	return sets
}
