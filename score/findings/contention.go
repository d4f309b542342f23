package findings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/congestion"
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
func (s *examiner) contention(ctx context.Context) (verdict, error) {
	stalls, judged := s.stalls()
	stalls = calc.Filter(stalls, func(st *stall) bool { return st.IsShared() })
	v := verdict{checked: len(stalls) == 0 && slices.ContainsFunc(judged, (*measure.FileSystem).IsShared)}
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
		bytes := calc.Sum(calc.Values(jobs, func(job string) float64 { return load.inStall[job] }))
		rate := bytes / st.seconds
		figures := evidence{"stalled_seconds": st.seconds, "others_bytes_per_second": rate, "own_bytes_per_second": st.rate}
		var scale string
		if whole := s.Bandwidth(st.Kind, st.Name); whole > 0 {
			if rate < s.at.of(contentionLoad)*whole {
				continue
			}
			figures["others_pct"], scale = 100*rate/whole, units.FormatShare(rate/whole)+" of its bandwidth"
		} else {
			// With no bandwidth to go by, the load must at least have come with the stall.
			if bytes < s.at.of(ioVolume) || rate < st.rate || rate < 2*load.outside/(s.Seconds()-st.seconds) {
				continue
			}
			scale = "far more than at other times"
		}
		f := newFinding("", nodesOf(s.Resource("cpu").Uses), st.period(), figures).costing(s.costOfJob(st.lost)).
			saying("In the %s for which this job's CPUs waited on %s, other jobs moved %s there, %s. This job got %s.",
				units.FormatSeconds(st.seconds), st.Name, units.FormatAmount(rate, units.BytesPerSecond), scale, units.FormatAmount(st.rate, units.BytesPerSecond)).
			advising("The delay may not be the job's own doing, so do not take this run as a benchmark. If it recurs, tell the site's staff, who can see which jobs those were.")
		const leastPart = 0.05
		for _, job := range jobs[:min(MostOtherJobs, len(jobs))] {
			if job == jobs[0] || load.inStall[job] >= leastPart*bytes {
				f.OtherJobs = append(f.OtherJobs, job)
			}
		}
		v.add(f)
	}
	return v, nil
}

func (s *examiner) loadByServers(ctx context.Context, st *stall) (*otherLoad, error) {
	if !st.IsLustre() {
		return &otherLoad{}, nil
	}
	return s.readLoad(ctx, st, quantity.LustreServers(), nil, func(series *quantity.Stretch, _ metric.Time) string {
		_, _, job := metric.SplitLustreJob(series.Group)
		if s.Run.HasLustreID(job) {
			return ""
		}
		return job
	})
}

func (s *examiner) loadByClients(ctx context.Context, st *stall) (*otherLoad, error) {
	tenants, err := s.otherTenants(ctx)
	if err != nil || len(tenants) == 0 {
		return &otherLoad{}, err
	}
	return s.readLoad(ctx, st, st.Kind, slices.Sorted(maps.Keys(tenants)), func(series *quantity.Stretch, at metric.Time) string {
		return tenants.JobAt(series.Node, at)
	})
}

// otherTenants returns the other jobs that ran beside this one.
func (s *examiner) otherTenants(ctx context.Context) (congestion.Tenants, error) {
	tenants := congestion.Tenants{}
	for run, err := range s.Source.Runs(ctx, store.JobQuery{From: s.Part.Start, To: s.Part.End}) {
		if err != nil {
			return nil, fmt.Errorf("listing the other jobs: %w", err)
		}
		for _, span := range run.Spans {
			// What a shared node moved cannot be laid to any one of its jobs.
			if !span.Shared && !span.Unused && run.ID != s.Run.ID {
				tenants[span.Node] = append(tenants[span.Node], congestion.Tenancy{Period: metric.Period{From: span.From, To: span.To}, Job: run.ID})
			}
		}
	}
	return tenants, nil
}

// readLoad adds up the bytes of the rows for which jobAt names another job.
func (s *examiner) readLoad(ctx context.Context, st *stall, counted quantity.FileSystem, nodes []string, jobAt func(*quantity.Stretch, metric.Time) string) (*otherLoad, error) {
	load := &otherLoad{inStall: map[string]float64{}}
	emit := func(series *quantity.Stretch) {
		for i := range series.Points {
			p := &series.Points[i]
			if job := jobAt(series, (p.From+p.At)/2); p.Known && job != "" && !s.Run.HasName(job) {
				all := s.Running(max(p.From, s.Part.Start), min(p.At, s.Part.End))
				stalled := float64(st.periods.Overlap(p.From, p.At)) * float64(all) / float64(max(1, s.Period().Overlap(p.From, p.At)))
				load.add(job, p.Value, metric.Time(stalled), all)
			}
		}
	}
	const windowsPerSpell = 4
	resolution := time.Duration(st.seconds / float64(windowsPerSpell*len(st.periods)) * float64(time.Second))
	rows := store.Query{Nodes: nodes, From: s.Part.Start, To: s.Part.End, Margin: 1, Resolution: resolution}
	var fresh, current [2]quantity.Evaluator
	for _, d := range quantity.Directions() {
		fresh[d] = quantity.Evaluator{Source: counted.BytesOf(d).Narrow(st.Name).Sources[0], Group: quantity.ByInstance, Emit: emit}
		fresh[d].Ask(&rows, false)
	}
	if s.Source.Schema(rows.Set) == nil {
		return load, nil
	}
	var node, instance string
	for series, err := range s.Source.Scan(ctx, rows) {
		if err != nil {
			return nil, fmt.Errorf("reading set %s: %w", rows.Set, err)
		}
		// Each series starts afresh, so that nothing is kept for each of a site's. That leaves out the interval across midnight.
		if series.Node != node || series.Instance != instance {
			current, node, instance = fresh, series.Node, series.Instance
		}
		for d := range current {
			current[d].Add(series)
			current[d].Flush()
		}
	}
	return load, nil
}

// add takes another job's rate, with how long it held during the stall and during the whole job.
func (l *otherLoad) add(job string, rate float64, stalled, all metric.Time) {
	l.seen = true
	l.outside += rate * (all - stalled).Sub(0).Seconds()
	if stalled > 0 && rate > 0 {
		l.inStall[job] += rate * stalled.Sub(0).Seconds()
	}
}
