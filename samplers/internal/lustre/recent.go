package lustre

import (
	"container/heap"

	"strobe/metric"
)

// recentRows fills a table with the most recently active of the rows offered.
// Lustre lists a job for minutes after its last request, so the idle entries,
// which would add no rate, are the ones to lose.
type recentRows struct {
	limit      int
	table      *metric.Table
	ages       ageHeap
	overflowed bool
}

func (r *recentRows) begin(t *metric.Table) {
	r.table, r.ages, r.overflowed = t, r.ages[:0], false
}

func (r *recentRows) add(instance string, lastActive uint64, values *metric.Vector) {
	if len(r.ages) < r.limit {
		r.ages = append(r.ages, rowAge{row: len(r.table.Rows), lastActive: lastActive})
		r.table.Add(instance).CopyFrom(values)
		return
	}
	if !r.overflowed {
		r.overflowed = true
		heap.Init(&r.ages)
	}
	if oldest := &r.ages[0]; lastActive > oldest.lastActive {
		row := &r.table.Rows[oldest.row]
		row.Instance, oldest.lastActive = metric.CleanText(instance), lastActive
		row.CopyFrom(values)
		heap.Fix(&r.ages, 0)
	}
}

type rowAge struct {
	row        int
	lastActive uint64
}

// ageHeap has the row that has been idle for longest on top.
type ageHeap []rowAge

func (h *ageHeap) Len() int           { return len(*h) }
func (h *ageHeap) Less(i, j int) bool { return (*h)[i].lastActive < (*h)[j].lastActive }
func (h *ageHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *ageHeap) Push(x any)         { *h = append(*h, x.(rowAge)) }

func (h *ageHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
