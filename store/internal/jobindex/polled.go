package jobindex

import (
	"cmp"
	"slices"

	"strobe/metric"
)

// confirmRunning adds the record that a poll would have given of each job that is still running.
// The root stores only changes, so a job that no node reports would otherwise seem to stand still.
func confirmRunning(records []metric.Accounting, polled metric.Time) []metric.Accounting {
	confirmed := slices.Clip(records)
	for _, a := range latestOfEach(records) {
		// The root renews its records well within their reach. It does not ask about the cluster that an import names.
		imported := a.Cluster != "" && a.SchedulerCluster == ""
		if !a.Running || imported || polled <= a.End || polled > reach(a) {
			continue
		}
		again := *a
		if a.State == metric.StateSuspended {
			again.SuspendedSeconds += int(polled.Sub(a.End).Seconds())
		}
		again.End = polled
		confirmed = append(confirmed, again)
	}
	return confirmed
}

// latestOfEach returns the scheduler's last word on each job.
func latestOfEach(records []metric.Accounting) map[jobKey]*metric.Accounting {
	latest := map[jobKey]*metric.Accounting{}
	for i := range records {
		a := &records[i]
		key := jobKey{a.Cluster, a.Job}
		if known := latest[key]; !a.OnlyAddsNames() && (known == nil || supersedes(a, known)) {
			latest[key] = a
		}
	}
	return latest
}

// supersedes reports whether a is the later of two records of a job. Their ends alone do not tell:
// the last word on a run may date its end before the poll that found it still running.
func supersedes(a, b *metric.Accounting) bool {
	// After a resize, sacct keeps the Start and gives the moment as Submit.
	order := cmp.Or(cmp.Compare(max(b.Start, b.Submit), max(a.Start, a.Submit)), compareFinality(a, b))
	if order != 0 {
		return order < 0
	}
	return compareAccounting(*a, *b) < 0
}
