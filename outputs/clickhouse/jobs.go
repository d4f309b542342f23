package clickhouse

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"strobe/metric"
	"strobe/store"
)

// namesAtOnce keeps a statement within the server's limit, however long the names.
const namesAtOnce = 1000

// gathered is records of jobs, with each store's scores still apart.
type gathered struct {
	store.JobRecords
	// scorers follows Scored.
	scorers []string
}

func (k *catalog) readRecords(ctx context.Context, into *gathered, reports bool, where string) error {
	fields := []field{jobsLayout.fields[jobKind], jobsLayout.fields[jobStore], jobsLayout.fields[jobRecord]}
	if reports {
		fields = append(fields, jobsLayout.fields[jobReport])
	}
	return k.client.eachRow(ctx, anyServer, fields, k.client.table(jobsLayout.name)+" FINAL WHERE record != '' AND "+where, func(b block, row int) (err error) {
		origin, text := b[1].Texts[row], []byte(b[2].Texts[row])
		cluster := k.stores[origin].Cluster
		switch b[0].Texts[row] {
		case kindSpan, kindOpen:
			var span metric.Span
			err = json.Unmarshal(text, &span)
			span.Cluster = cmp.Or(span.Cluster, cluster)
			into.Spans = append(into.Spans, span)
		case kindAccounting:
			var a metric.Accounting
			err = json.Unmarshal(text, &a)
			a.Cluster = cmp.Or(a.Cluster, cluster)
			into.Accounting = append(into.Accounting, a)
		case kindScored:
			var s metric.Scored
			err = json.Unmarshal(text, &s)
			if reports {
				s.Report = []byte(b[3].Texts[row])
			}
			s.Cluster = cmp.Or(s.Cluster, cluster)
			into.Scored, into.scorers = append(into.Scored, s), append(into.scorers, origin)
		}
		if err != nil {
			return fmt.Errorf("ClickHouse: a record in %s is damaged: %w", jobsLayout.name, err)
		}
		return nil
	})
}

// gather returns all that goes by some names or their aliases, but for the names that are done.
func (k *catalog) gather(ctx context.Context, names []string, done map[string]bool, reports bool) (store.JobRecords, error) {
	var all gathered
	for len(names) > 0 {
		var next []string
		for ; len(names) > 0 && len(next) < namesAtOnce; names = names[1:] {
			if !done[names[0]] {
				done[names[0]], next = true, append(next, names[0])
			}
		}
		if len(next) == 0 {
			break
		}
		known := len(all.Accounting)
		if err := k.readRecords(ctx, &all, reports, "name IN ("+list(next, literal)+")"); err != nil {
			return store.JobRecords{}, err
		}
		for _, a := range all.Accounting[known:] {
			names = append(append(names, a.Job), a.Aliases...)
		}
	}
	return k.withWholeScores(ctx, all)
}

// withWholeScores keeps the scores that a root made with all of a run's rows
// before it: no other root has had rows of any of its nodes.
func (k *catalog) withWholeScores(ctx context.Context, all gathered) (store.JobRecords, error) {
	scores := all.Scored
	if len(scores) == 0 {
		return all.JobRecords, nil
	}
	feeders, err := k.nodeFeeders(ctx)
	all.Scored = nil
	runs := map[string][]metric.Job{}
	for _, run := range all.JobRecords.Merge(k.Cluster()) {
		for _, name := range append([]string{run.ID}, run.Aliases...) {
			runs[name] = append(runs[name], run.Job)
		}
	}
	for i, s := range scores {
		fedByOther := func(span metric.Span) bool {
			return slices.ContainsFunc(feeders[span.Node], func(store string) bool { return store != all.scorers[i] })
		}
		_, from, to := (&store.JobRecords{Scored: scores[i : i+1]}).Subject()
		if !slices.ContainsFunc(runs[s.Job], func(run metric.Job) bool {
			return run.Start <= to && run.End >= from && slices.ContainsFunc(run.Spans, fedByOther)
		}) {
			all.Scored = append(all.Scored, s)
		}
	}
	return all.JobRecords, err
}

// named returns the records of the runs that have an ID or alias.
func (k *catalog) named(ctx context.Context, name string, reports bool) (store.JobRecords, error) {
	return k.gather(ctx, []string{name}, map[string]bool{}, reports)
}

// jobsOnNodes returns records that include all that place a job on some nodes in a period.
func (k *catalog) jobsOnNodes(ctx context.Context, nodes []string, from, to metric.Time) (store.JobRecords, error) {
	var all gathered
	err := k.readRecords(ctx, &all, false, fmt.Sprintf("first_time <= %d AND last_time >= %d AND (kind = %s OR %s)",
		to, from, literal(kindAccounting), roughlyAmong("node", slices.Sorted(slices.Values(nodes)))))
	return all.JobRecords, err
}

// jobPage is the records of some jobs, each whole.
type jobPage struct {
	store.JobRecords
	// Next is a time before which no run of a later page starts.
	Next metric.Time
}

// during returns the records of every run that overlaps a period and passes the filters, and of some others.
func (k *catalog) during(ctx context.Context, from, to metric.Time, filters []store.JobFilter) iter.Seq2[jobPage, error] {
	return func(yield func(jobPage, error) bool) {
		// The names are read to the end first, since a server does not wait long for a slow reader.
		var names []string
		var starts []metric.Time
		listing := listingSQL(k.client.table(jobsLayout.name), from, to, filters)
		err := k.client.eachRow(ctx, anyServer, []field{{name: "name", typ: metric.Text}, {name: "earliest", typ: metric.Int}}, listing, func(b block, row int) error {
			names, starts = append(names, b[0].Texts[row]), append(starts, metric.Time(b[1].Bits[row]))
			return nil
		})
		starts = append(starts, metric.MaxTime+1)
		done := map[string]bool{}
		for first := 0; err == nil && first < len(names); first += namesAtOnce {
			end := min(first+namesAtOnce, len(names))
			page := jobPage{Next: starts[end]}
			page.JobRecords, err = k.gather(ctx, names[first:end:end], done, false)
			if err == nil && !yield(page, nil) {
				return
			}
		}
		if err != nil {
			yield(jobPage{}, err)
		}
	}
}
