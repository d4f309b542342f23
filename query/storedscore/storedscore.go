// Package storedscore says when a run's stored scores still stand, and makes new ones.
package storedscore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// A basis has three digests: of the run as lists give it, of which of its spans
// were shared, and of the configuration.
const separator = "."

func digest(value any) string {
	hash := fnv.New64a()
	_ = json.NewEncoder(hash).Encode(value) // jobs and valid configurations always marshal
	return fmt.Sprintf("%016x", hash.Sum64())
}

// ConfigDigest returns a text that differs between configurations.
func ConfigDigest(config score.Config) string { return digest(config) }

func listedBasis(job metric.Job) string {
	job.Spans, job.Damaged = slices.Clone(job.Spans), false
	for i := range job.Spans {
		job.Spans[i].Shared = false
	}
	return digest(job) + separator
}

func runBasis(job metric.Job) string {
	shared := make([]bool, len(job.Spans))
	for i := range job.Spans {
		shared[i] = job.Spans[i].Shared
	}
	return listedBasis(job) + digest(shared) + separator
}

// Listed returns the digest of a run from a list, as JSON, or nil if it has none that stands.
func Listed(run *store.Run) json.RawMessage {
	if run.Scored == nil || run.Outdated || run.Running || !strings.HasPrefix(run.Scored.Basis, listedBasis(run.Job)) {
		return nil
	}
	return run.Scored.Digest
}

// Stands reports whether a run's scores are those of the run as it is now, and
// of config unless that is nil.
func Stands(run *store.Run, config *score.Config) bool {
	if run.Scored == nil || run.Outdated || run.Running {
		return false
	}
	rest, same := strings.CutPrefix(run.Scored.Basis, runBasis(run.Job))
	return same && (config == nil || rest == ConfigDigest(*config))
}

// Report returns a run's stored report, or nil if it has none that can be read.
func Report(run *store.Run) *score.Report {
	report := &score.Report{}
	if run.Scored == nil || json.Unmarshal(run.Scored.Report, report) != nil {
		return nil
	}
	return report
}

// Refresh scores a run again. If rows have gone since it was last scored, it
// returns the stored report instead, and says so.
func Refresh(ctx context.Context, view store.View, run *store.Run, config score.Config) (report *score.Report, kept bool, err error) {
	report, err = score.Compute(ctx, view, run.Job, config)
	if err != nil {
		return nil, false, err
	}
	if stored := Report(run); stored != nil && !run.Running && lostRows(stored, report) {
		stored.Job = report.Job
		return stored, true, nil
	}
	return report, false, nil
}

// lostRows reports whether the later of two reports has less to go by. The
// time measured is compared, as coverage also falls when a node is added.
func lostRows(earlier, later *score.Report) bool {
	measured := func(r *score.Report, resource *score.Resource) float64 {
		if resource.CoveragePct == nil {
			return 0
		}
		return *resource.CoveragePct / 100 * r.DurationSeconds * float64(len(r.Job.Nodes))
	}
	// The scheduler's word may move the edges, or part two runs that seemed one.
	const edgeSeconds, tolerance = 20, 0.9
	if later.DurationSeconds < earlier.DurationSeconds-edgeSeconds {
		return false
	}
	for i := range earlier.Resources {
		was := &earlier.Resources[i]
		if measured(earlier, was) == 0 {
			continue
		}
		at := slices.IndexFunc(later.Resources, func(r score.Resource) bool { return r.Name == was.Name && r.Instance == was.Instance })
		if at < 0 {
			return true
		}
		is := &later.Resources[at]
		coarser := is.ResolutionSeconds != nil && was.ResolutionSeconds != nil && *is.ResolutionSeconds > *was.ResolutionSeconds
		fewer := measured(later, is) < tolerance*measured(earlier, was)*min(1, later.DurationSeconds/earlier.DurationSeconds)
		// Late rows from a node that samples less often are coarser too, but they add to the time.
		if fewer || coarser && measured(later, is)*tolerance <= measured(earlier, was) {
			return true
		}
	}
	return false
}

// Encode returns the record of a report that was computed from the store as it was at a time.
func Encode(run *store.Run, report *score.Report, config score.Config, at metric.Time) (metric.Scored, error) {
	if run.Scored != nil {
		at = max(at, run.Scored.At+1) // the latest wins, even if the clock was set back
	}
	brief, briefErr := json.Marshal(report.Digest())
	whole, wholeErr := json.Marshal(report)
	return metric.Scored{
		Cluster: run.Cluster, Job: run.ID, Start: run.Start, End: run.End, At: at,
		Basis: runBasis(run.Job) + ConfigDigest(config), Digest: brief, Report: whole,
	}, errors.Join(briefErr, wholeErr)
}

const configName = "state/score.json"

// SaveConfig records what a store's root scores with, for those who read the store directly.
func SaveConfig(dir disk.Dir, config score.Config) error {
	return disk.ReplaceJSON(dir, configName, config)
}

// LoadConfig returns what was saved, or the default for a store that has had no root.
func LoadConfig(dir disk.Dir) (config score.Config, err error) {
	err = disk.ReadState(dir, configName, &config)
	if err != nil {
		return score.Config{}, fmt.Errorf("%w; the root writes that file again when it starts, and without it the default [score] is used", err)
	}
	return config, nil
}
