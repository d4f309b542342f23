package jobindex

import "strobe/metric"

// Update says that the scores of some runs may be missing or out of date: those
// of Job or, if that is empty, those that held one of Nodes, in a period.
type Update struct {
	Job      string
	Nodes    []string
	From, To metric.Time
}

// UpdatesSince returns the updates in the log from a position on, up to about most,
// and the position after them. A position beyond the log's end, as after a
// restore, is its start.
func (x *Index) UpdatesSince(position int64, most int) (updates []Update, next int64) {
	if position > x.log.end() || position < 0 {
		position = 0
	}
	for line, damaged := range x.log.scan(position, x.log.end()) {
		if len(updates) >= most {
			break
		}
		position = line.position + int64(line.length)
		if damaged != nil {
			continue
		}
		switch about := line.subject(); about.kind {
		case kindSpans, kindAccounting:
			updates = append(updates, Update{Job: about.names[0], From: about.from, To: about.to})
		case kindImported:
			updates = append(updates, Update{Nodes: about.nodes, From: about.from, To: about.to})
		default:
		}
	}
	return updates, position
}

// Recent returns the jobs that the changes tell of, each with a number that
// differs whenever there is more to tell than that it is still running.
func (c *Changes) Recent() map[string]uint64 {
	jobs := map[string]uint64{}
	for i := range c.Spans {
		if span := &c.Spans[i]; !span.Open {
			jobs[span.Job] += 1 << 32
		} else if span.Step == "" {
			jobs[span.Job] |= 1
		}
	}
	for i := range c.Accounting {
		jobs[c.Accounting[i].Job] += 2
	}
	return jobs
}
