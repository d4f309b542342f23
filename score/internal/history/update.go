package history

import (
	"slices"

	"strobe/metric"
	"strobe/store"
)

// Fill replaces the lists with all runs that touch a period, which are sorted by start. Update does not follow those.
func (c *Cache) Fill(period metric.Period, runs []*store.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lists, c.places, c.complete = map[key][]*list{}, map[string][]place{}, period
	for _, run := range runs {
		for _, k := range keysOf(run) {
			if c.lists[k] == nil {
				c.lists[k] = []*list{{since: period.From, last: period.To}}
			}
			l := c.lists[k][0]
			l.runs = append(l.runs, run)
		}
	}
}

// Size returns about how many lists, runs and spans it holds. It leaves out what Fill was given.
func (c *Cache) Size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.size + len(c.lists)
}

// Update takes all runs that a job has now, in place of those that were listed under its ID or their names.
func (c *Cache) Update(id string, runs []store.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := func(*store.Run) bool { return true }
	c.remove(id, all)
	for i := range runs {
		c.remove(runs[i].ID, all)
		for _, alias := range runs[i].Aliases {
			// A node may have reported the run under that name before the scheduler gave its ID.
			c.remove(alias, func(old *store.Run) bool { return old.Start <= runs[i].End && old.End >= runs[i].Start })
		}
	}
	for i := range runs {
		c.insert(&runs[i])
	}
}

// SetScored takes a run with new scores. Lists that are read before ForgetUnstored have those too.
func (c *Cache) SetScored(run *store.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unstored == nil {
		c.unstored = map[string][]*metric.Scored{}
	}
	c.unstored[run.ID] = append(c.unstored[run.ID], withoutReport(run.Scored))
	c.remove(run.ID, func(old *store.Run) bool { return compareRuns(old, run) == 0 })
	c.insert(run)
}

// ForgetUnstored says that the view has the scores that SetScored was given.
func (c *Cache) ForgetUnstored() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unstored = nil
}

func withoutReport(scored *metric.Scored) *metric.Scored {
	if scored == nil {
		return nil
	}
	brief := *scored
	brief.Report = nil
	return &brief
}

func (c *Cache) remove(id string, isGone func(*store.Run) bool) {
	if c.places[id] == nil {
		return
	}
	c.places[id] = slices.DeleteFunc(c.places[id], func(p place) bool {
		if !isGone(p.run) {
			return false
		}
		if i, found := slices.BinarySearchFunc(p.list.runs, p.run, compareRuns); found {
			p.list.runs = slices.Delete(p.list.runs, i, i+1)
		}
		c.size -= sizeOf(p.run)
		return true
	})
}

func (c *Cache) insert(run *store.Run) {
	var own *store.Run
	for _, k := range keysOf(run) {
		for _, l := range c.lists[k] {
			if run.Start < l.first || run.Start > l.last {
				continue
			}
			if own == nil {
				own = new(*run)
				own.Scored = withoutReport(run.Scored)
			}
			i, _ := slices.BinarySearchFunc(l.runs, own, compareRuns)
			l.runs = slices.Insert(l.runs, i, own)
			c.addPlace(l, own)
		}
	}
}
