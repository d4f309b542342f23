package jobindex

import "strobe/metric"

// Accounted returns the scheduler's records of a job ID, unmerged. It may include some of other IDs.
func (x *Index) Accounted(id string) []metric.Accounting {
	records := map[int64]*record{}
	x.gather(records, []string{id}, map[string]bool{})
	return changesOf(records).Accounting
}

// Jobs is Named without the scores.
func (x *Index) Jobs(name string) (jobs []metric.Job) {
	for _, run := range x.Named(name) {
		jobs = append(jobs, run.Job)
	}
	return jobs
}
