package accounting

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"strobe/metric"
)

// appended is what is remembered of a record that has been appended.
type appended struct {
	Job     string      `json:"job"`
	Attempt int         `json:"attempt,omitempty"`
	Start   metric.Time `json:"start"`
	End     metric.Time `json:"end"`
	Running bool        `json:"running,omitempty"`
	// Digest is of the whole record, and Nodes of its nodes.
	Digest uint64 `json:"digest"`
	Nodes  uint64 `json:"nodes"`
}

// difference is an answer of Slurm's, and the records by which it differs from the last.
type difference struct {
	answer  map[string]appended
	changed []metric.Accounting
}

// keyOf tells apart the records of a requeued job by their start, and those of a resized one by their submission.
func keyOf(a *metric.Accounting) string {
	return fmt.Sprintf("%s %d %d", a.Job, a.Start/1e6, a.Submit/1e6)
}

func (s *state) compare(records []metric.Accounting) difference {
	found := difference{answer: make(map[string]appended, len(records))}
	for _, a := range records {
		key := keyOf(&a)
		found.add(key, a, s.Appended[key])
	}
	return found
}

// compareQueue is compare for squeue, which has no history. A resize or a requeue
// shows only as a difference from the last answer, and is given that answer's time.
func (s *state) compareQueue(records []metric.Accounting) difference {
	found := difference{answer: make(map[string]appended, len(records))}
	for _, a := range records {
		key := keyOf(&a)
		was, known := s.Appended[key]
		if a.State == stateCompleting {
			if known {
				found.answer[key] = was
			}
			continue
		}
		a.Start = min(cmp.Or(was.Start, a.Start), a.End)
		if was.Running && was.Nodes != digest(a.Nodes) {
			resized := min(max(s.Asked, a.Start.Add(time.Second)), a.End)
			found.changed = append(found.changed, metric.Accounting{Job: a.Job, Attempt: a.Attempt, State: metric.StateResizing, Start: a.Start, End: resized})
			a.Start = resized
		}
		found.add(key, a, was)
	}
	for key, was := range s.Appended {
		if _, listed := found.answer[key]; was.Running && !listed {
			found.changed = append(found.changed, metric.Accounting{Job: was.Job, Attempt: was.Attempt, Start: was.Start, End: max(was.Start, s.Asked)})
		}
	}
	return found
}

func (d *difference) add(key string, a metric.Accounting, was appended) {
	stable := a
	if a.Running {
		stable.End = 0
	}
	is := appended{a.Job, a.Attempt, a.Start, a.End, a.Running, digest(stable), digest(a.Nodes)}
	// A running job's record is appended again now and then, to move its end forward on nodes that do not report it.
	renew := a.Running && a.End.Sub(was.End) >= min(time.Hour, max(10*time.Minute, a.End.Sub(a.Start)/4))
	d.answer[key] = was
	if was.Digest != is.Digest || renew {
		d.answer[key], d.changed = is, append(d.changed, a)
	}
}

func digest(value any) uint64 {
	hash := fnv.New64a()
	_ = json.NewEncoder(hash).Encode(value) // strings and integers always marshal
	return hash.Sum64()
}
