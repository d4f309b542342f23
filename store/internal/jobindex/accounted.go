package jobindex

import "strobe/metric"

// Accounted returns the scheduler's records of a job ID, unmerged. It may include some of other IDs.
func (x *Index) Accounted(id string) []metric.Accounting {
	records := map[int64]*record{}
	x.gather(records, []string{id}, map[string]bool{})
	return changesOf(records).Accounting
}
