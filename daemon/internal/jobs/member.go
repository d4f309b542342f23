package jobs

import (
	"slices"
	"time"

	"strobe/samplers/cgroups"
)

// Discovery is how long a Finder may take to report a new cgroup, with room for a busy node.
const Discovery = 2 * (pollEvery + settleWithin)

// AwaitJobOf returns the job of a process, given its /proc/PID/cgroup, or "".
// A job's first process may be ahead of the Finder, so it waits up to timeout for a
// job's cgroup to be reported. A process in no such cgroup is taken to be the
// only job's, if that has none.
func (t *Tracker) AwaitJobOf(membership string, timeout time.Duration) string {
	paths := cgroups.JobPaths(membership)
	for deadline := time.Now().Add(timeout); ; time.Sleep(2 * settleRetry) {
		v := t.snapshot.Load()
		for job, path := range v.paths {
			if slices.Contains(paths, path) {
				return job
			}
		}
		if len(paths) == 0 || !time.Now().Before(deadline) {
			return v.unconfined
		}
	}
}
