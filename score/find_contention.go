package score

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/score/internal/measure"
	"strobe/store"
)

// otherLoad is what other jobs moved on a file system, in bytes.
type otherLoad struct {
	// inStall is by job.
	inStall map[string]float64
	outside float64
	// seen means that there were rows from beyond the job.
	seen bool
}

// contention reads beyond the job's own nodes, so it does that only after a stall.
func (s *scorer) contention(ctx context.Context) (verdict, error) {
	stalls, judged := s.stalls()
	stalls = filter(stalls, func(st *stall) bool { return st.isLustre() })
	v := verdict{checked: len(stalls) == 0 && slices.ContainsFunc(judged, (*fileSystem).isLustre)}
	for _, st := range stalls {
		load, err := s.loadByServers(ctx, st)
		if err == nil && !load.seen {
			load, err = s.loadByClients(ctx, st)
		}
		if err != nil {
			return v, err
		}
		v.checked = v.checked || load.seen
		jobs := slices.SortedFunc(maps.Keys(load.inStall), func(a, b string) int {
			return cmp.Or(cmp.Compare(load.inStall[b], load.inStall[a]), cmp.Compare(a, b))
		})
		bytes := sum(valuesOf(jobs, func(job string) float64 { return load.inStall[job] }))
		rate := bytes / st.seconds()
		figures := evidence{"stalled_seconds": st.seconds(), "others_bytes_per_second": rate, "own_bytes_per_second": st.rate}
		var scale string
		if whole := float64(s.cfg.LustreBandwidth[st.name]); whole > 0 {
			if rate < s.at[contentionLoad]*whole {
				continue
			}
			figures["others_pct"], scale = 100*rate/whole, units.FormatShare(rate/whole)+" of its bandwidth"
		} else {
			// With no bandwidth to go by, the load must at least have come with the stall.
			if bytes < s.at[ioVolume] || rate < st.rate || rate < 2*load.outside/(s.seconds()-st.seconds()) {
				continue
			}
			scale = "far more than at other times"
		}
		f := newFinding("", nodesOf(s.resource("cpu").uses), st.period(), figures).
			saying("In the %s for which this job's CPUs waited on %s, other jobs moved %s there, %s. This job got %s.",
				units.FormatSeconds(st.seconds()), st.name, units.FormatAmount(rate, units.BytesPerSecond), scale, units.FormatAmount(st.rate, units.BytesPerSecond)).
			advising("The delay may not be the job's own doing, so do not take this run as a benchmark. If it recurs, tell the site's staff, who can see which jobs those were.")
		const mostJobs, leastPart = 10, 0.05
		for _, job := range jobs[:min(mostJobs, len(jobs))] {
			if job == jobs[0] || load.inStall[job] >= leastPart*bytes {
				f.OtherJobs = append(f.OtherJobs, job)
			}
		}
		v.add(f)
	}
	return v, nil
}

func (s *scorer) loadByServers(ctx context.Context, st *stall) (*otherLoad, error) {
	return s.readLoad(ctx, st, store.Query{Set: jobStatsSet}, func(chunk *metric.Series, _ metric.Time) string {
		if name, job := splitJobStats(chunk.Instance); name == st.name {
			return job
		}
		return ""
	})
}

func (s *scorer) loadByClients(ctx context.Context, st *stall) (*otherLoad, error) {
	type tenancy struct {
		measure.Period
		job string
	}
	tenants := map[string][]tenancy{}
	for run, err := range s.src.Runs(ctx, store.JobQuery{From: s.job.Start, To: s.job.End}) {
		if err != nil {
			return nil, fmt.Errorf("listing the other jobs: %w", err)
		}
		for _, span := range run.Spans {
			// What a shared node moved cannot be laid to any one of its jobs.
			if !span.Shared && !span.Unused && run.ID != s.run.ID {
				tenants[span.Node] = append(tenants[span.Node], tenancy{measure.Period{From: span.From, To: span.To}, run.ID})
			}
		}
	}
	if len(tenants) == 0 {
		return &otherLoad{}, nil
	}
	query := store.Query{Set: "lustre_client", Instances: []string{st.name}, Nodes: slices.Sorted(maps.Keys(tenants))}
	return s.readLoad(ctx, st, query, func(chunk *metric.Series, at metric.Time) string {
		for _, t := range tenants[chunk.Node] {
			if at >= t.From && at <= t.To {
				return t.job
			}
		}
		return ""
	})
}

// readLoad adds up the bytes of the rows for which jobAt names another job.
func (s *scorer) readLoad(ctx context.Context, st *stall, query store.Query, jobAt func(*metric.Series, metric.Time) string) (*otherLoad, error) {
	load, names := &otherLoad{inStall: map[string]float64{}}, s.names()
	if s.src.Schema(query.Set) == nil {
		return load, nil
	}
	query.Metrics, query.From, query.To, query.Margin = []string{"read_bytes", "write_bytes"}, s.job.Start, s.job.End, 1
	const windowsPerSpell = 4
	query.Resolution = time.Duration(st.seconds() / float64(windowsPerSpell*len(st.periods)) * float64(time.Second))
	// The interval across midnight is left out, so that nothing is kept for each of a site's series.
	var current seriesKey
	var trackers [2]metric.CounterTracker
	for chunk, err := range s.src.Scan(ctx, query) {
		if err != nil {
			return nil, fmt.Errorf("reading set %s: %w", query.Set, err)
		}
		if key := (seriesKey{chunk.Node, chunk.Instance}); key != current {
			current, trackers = key, [2]metric.CounterTracker{}
		}
		for row := range chunk.Len() {
			for column := range trackers {
				increase, ok := trackers[column].Observe(chunk.At(row), chunk.Value(row, column))
				job := jobAt(chunk, (increase.From+increase.To)/2)
				if !ok || job == "" || slices.Contains(names, job) {
					continue
				}
				load.seen = true
				stalled, all := st.periods.Overlap(increase.From, increase.To), s.period().Overlap(increase.From, increase.To)
				load.outside += increase.Rate() * (all - stalled).Sub(0).Seconds()
				if stalled > 0 && increase.Delta > 0 {
					load.inStall[job] += increase.Rate() * stalled.Sub(0).Seconds()
				}
			}
		}
	}
	return load, nil
}
