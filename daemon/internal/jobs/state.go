package jobs

import (
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
)

const stateName = "jobs.json"

type state struct {
	Boot string `json:"boot"`
	// At is a moment at which the open runs were running.
	At    metric.Time `json:"at"`
	Open  []run       `json:"open"`
	Ended []run       `json:"ended,omitempty"`
}

func (t *Tracker) restore() {
	if t.State == nil {
		return
	}
	var saved state
	if err := disk.ReadState(t.State, stateName, &saved); err != nil {
		t.Log.Warn("cannot tell which jobs were running", "error", err)
	}
	if saved.Boot != t.Boot {
		return
	}
	for _, r := range saved.Open {
		if r.Node != t.Node || t.Report(r.Span) != nil {
			continue
		}
		// The root ends a node's open spans when its daemon starts again, those of steps too.
		steps := r.Steps
		r.Steps, r.StepCount = nil, r.StepCount-len(steps)
		_ = t.setSteps(&r, steps, 0) // the job's own span was taken
		r.To, r.restored = max(r.To, saved.At), true
		t.open = append(t.open, &r)
	}
	for _, r := range saved.Ended {
		r.restored = true
		if r.Node == t.Node {
			t.ended = append(t.ended, &r)
		}
	}
}

// save writes what a later Tracker needs to go on. It waits for the disk, and
// holds up no other method while it does.
func (t *Tracker) save(now metric.Time) {
	if t.State == nil {
		return
	}
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	saved := state{Boot: t.Boot, At: now, Open: copyRuns(t.open), Ended: copyRuns(t.ended)}
	t.mu.Unlock()
	err := disk.ReplaceJSON(t.State, stateName, saved)
	if err != nil && !t.saveFailed {
		t.Log.Warn("running jobs would be forgotten in a restart; make [node] state_dir writable", "error", err)
	}
	t.saveFailed = err != nil
}

func copyRuns(runs []*run) []run {
	copies := make([]run, len(runs))
	for i, r := range runs {
		copies[i] = *r
		copies[i].Steps = slices.Clone(r.Steps)
	}
	return copies
}
