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
	defer c.closeVacancies()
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
	defer c.closeVacancies()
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
		p.list.vacate(p.run)
		c.vacated = append(c.vacated, p.list)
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
			l.insert(own)
			c.addPlace(l, own)
		}
	}
}

func (c *Cache) closeVacancies() {
	for _, l := range c.vacated {
		l.closeVacancy()
	}
	c.vacated = nil
}

// vacate removes a run, but keeps its place until insert or closeVacancy. A run that has changed mostly comes back
// at that place or near it, and moving all later runs twice for each would be quadratic in an array's tasks.
func (l *list) vacate(run *store.Run) {
	l.closeVacancy()
	l.vacancy, l.hasVacancy = slices.BinarySearchFunc(l.runs, run, compareRuns)
}

func (l *list) closeVacancy() {
	if l.hasVacancy {
		l.runs = slices.Delete(l.runs, l.vacancy, l.vacancy+1)
		l.hasVacancy = false
	}
}

func (l *list) insert(run *store.Run) {
	at, _ := slices.BinarySearchFunc(l.runs, run, compareRuns)
	switch {
	case !l.hasVacancy:
		l.runs = slices.Insert(l.runs, at, run)
	case at > l.vacancy:
		copy(l.runs[l.vacancy:], l.runs[l.vacancy+1:at])
		l.runs[at-1] = run
	default:
		copy(l.runs[at+1:], l.runs[at:l.vacancy])
		l.runs[at] = run
	}
	l.hasVacancy = false
}
