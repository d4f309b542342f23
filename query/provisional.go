package query

import (
	"slices"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// How long each thing that may be missing is waited for. These make every result final in the end.
const (
	// silentRunLimit is for a job that seems to be running, and of which nothing more is heard.
	silentRunLimit = 15 * time.Minute
	// rowLimit is for a node's last rows, from when they were due.
	rowLimit = 65 * time.Second
	// restartLimit is for a daemon or a root that has stopped, and may only be restarting.
	restartLimit = 15 * time.Second
	// schedulerLimit is for the scheduler's word on how a job ended.
	schedulerLimit = 5 * time.Minute
	// pollLimit is how long after its last answer the scheduler still counts as being asked. A root may ask once an hour.
	pollLimit = 2 * time.Hour
)

const (
	// tickSpread is how far apart the sets of one tick may reach the store.
	tickSpread = 1500 * time.Millisecond
	// schedulerLag is how long the scheduler's database may take to learn of a job.
	schedulerLag = 10 * time.Second
	// rescoredAfter is by when a root has scored a job again for the sake of slow samplers.
	rescoredAfter = 6 * time.Minute
)

// Arrivals tells whether more is still to arrive about a run. It is the one owner of score.Report.Provisional.
type Arrivals struct {
	Now metric.Time
	// Progress is called only for recent runs. It is nil where the data does not say, as in ClickHouse, and time alone then decides.
	Progress func() store.Progress
	// Meters is called as seldom as Progress, and may be nil.
	Meters func() MeterReadings
}

// Provisional reports whether a run is going on, or its last rows or the scheduler's last word are due.
func (a Arrivals) Provisional(job *metric.Job) bool {
	age := a.Now.Sub(job.End)
	switch {
	case job.Running:
		return a.mayBeRunning(job, age)
	case age.Abs() > silentRunLimit: // a node's clock may be far ahead
		return false
	case a.Progress == nil:
		return age < rowLimit || age < schedulerLimit && lacksLastWord(job)
	}
	progress := a.Progress()
	if progress.RootStopped && age > restartLimit {
		return false
	}
	return a.rowsAreDue(job, &progress) || a.Now < a.meteredAt(job) || age < schedulerLimit && a.schedulerIsDue(job, &progress)
}

func (a Arrivals) meteredAt(job *metric.Job) metric.Time {
	if a.Meters == nil {
		return 0
	}
	return a.Meters().wholeAt(job)
}

func (a Arrivals) mayBeRunning(job *metric.Job, age time.Duration) bool {
	if age.Abs() < silentRunLimit {
		return true
	}
	if a.Progress == nil || age > pollLimit {
		return false
	}
	// The job's node has a clock that is ahead, or only the scheduler tells of the job, and is seldom asked.
	progress := a.Progress()
	return !progress.RootStopped && (age < 0 || progress.Polled != 0 && job.End >= progress.Polled)
}

func (a Arrivals) rowsAreDue(job *metric.Job, progress *store.Progress) bool {
	return slices.ContainsFunc(job.Spans, func(span metric.Span) bool {
		node, reports := progress.Node(span.Node)
		if !reports {
			return false
		}
		due := lastTickOf(&span, node)
		waited := a.Now.Sub(due)
		switch {
		case node.LastTick >= due.Add(tickSpread):
			return false
		case node.Stopped:
			// Its goodbye closed the span, so the job may yet prove to be running.
			return !progress.RootStopped && a.Now.Sub(span.To) < restartLimit
		case node.LastTick >= due:
			return waited < tickSpread
		}
		return waited < rowLimit
	})
}

// lastTickOf returns the tick under which a node files its last reading of a job: the first after the end.
func lastTickOf(span *metric.Span, node store.NodeProgress) metric.Time {
	if node.JobInterval == 0 {
		return span.To + 1
	}
	return span.To.Truncate(node.JobInterval).Add(node.JobInterval)
}

func (a Arrivals) schedulerIsDue(job *metric.Job, progress *store.Progress) bool {
	if progress.Polled == 0 || a.Now.Sub(progress.Polled) > pollLimit {
		return false
	}
	// A job that the scheduler does not know even after its end is not the scheduler's.
	return lacksLastWord(job) || job.State == "" && progress.Polled < job.End.Add(schedulerLag)
}

// lacksLastWord reports whether the scheduler has told of a run, but not of its end.
func lacksLastWord(job *metric.Job) bool { return len(job.Allocations) > 0 && job.State == "" }

// ScoredTooSoon reports whether a run's stored scores were made before a slow sampler's last reading of it, and have yet to be made again.
func (a Arrivals) ScoredTooSoon(run *store.Run) bool {
	if run.Scored == nil || a.Progress == nil || a.Now.Sub(run.End).Abs() > rescoredAfter {
		return false
	}
	progress := a.Progress()
	return run.Scored.At < a.meteredAt(&run.Job) || slices.ContainsFunc(run.Spans, func(span metric.Span) bool {
		node, _ := progress.Node(span.Node)
		return run.Scored.At < lastTickOf(&span, node).Add(tickSpread)
	})
}

// Mark sets Provisional in a run's report, and takes out the advice that has to wait for the final one.
func (a Arrivals) Mark(job *metric.Job, report *score.Report) {
	report.Provisional = a.Provisional(job)
	if report.Provisional {
		report.WithholdPremature(job)
	}
}
