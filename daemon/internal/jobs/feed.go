package jobs

import (
	"errors"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/metric/jobset"
	"strobe/samplers/cgroups"
)

const (
	// keepCounters is how long a job's counters are kept for its next step to add to.
	keepCounters = 10 * time.Minute
	// Version 1 gets a job's cgroups one controller at a time. Its first row waits this long for that of CPU time.
	controllersWithin = time.Second
)

// Feed is the sampler of the set job or job_step. Ticks alone would miss a job's
// first and last moments, and all of a short one. So it also files a row of
// zeros under the tick before a cgroup's birth, and the last reading under the
// tick after its end, each with an offset that gives the true time.
type Feed struct {
	schema *metric.Schema
	send   func(*metric.Table) error

	mu     sync.Mutex
	reader *cgroups.Reader
	series []*series
	// interval is 0 while the set is not being sampled.
	interval time.Duration
	edge     metric.Table
}

type series struct {
	instance, job string
	meter         *cgroups.Meter
	// origin and closing wait for the next tick. latest is the newest reading,
	// whose memory is the most that was seen from the last tick on.
	origin, latest, closing reading
	// filed is the tick of the last row, as a tick can have only one.
	filed metric.Time
	// early is the last tick at which the cgroup was not complete yet.
	early metric.Time
	// unfiled says that latest was taken between ticks.
	unfiled bool
	// gone is when the cgroup went, and 0 while it is there.
	gone metric.Time
	keep bool
}

// reading is none if at is 0.
type reading struct {
	cgroups.Usage
	at metric.Time
}

func newFeed(schema *metric.Schema, tree cgroups.Tree, send func(*metric.Table) error) *Feed {
	return &Feed{schema: schema, send: send, reader: tree.NewReader()}
}

// Open starts the sampling, which is expected at the given interval.
func (f *Feed) Open(interval time.Duration) *Feed {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interval = interval
	return f
}

// add starts the rows of a cgroup. born is 0 if it was not seen to appear.
func (f *Feed) add(instance, job string, meter *cgroups.Meter, born metric.Time, resumed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.find(instance)
	if s == nil {
		s, resumed = &series{instance: instance, job: job}, false
		f.series = append(f.series, s)
	}
	s.gone = 0
	switch {
	case !resumed:
		s.meter, s.latest, s.unfiled = meter, reading{}, false
		if s.closing.at == 0 { // or else an earlier run has both ticks
			s.origin = reading{at: born}
		}
	case s.closing.at != 0: // the next tick's row includes it
		s.closing, s.unfiled = reading{}, true
	default:
		s.origin = reading{s.latest.Usage, born}
	}
}

// glimpse reads the cgroups of a job between ticks, in case they are gone by the next.
func (f *Feed) glimpse(job string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reader.Begin()
	for _, s := range f.series {
		if s.job != job || s.gone != 0 || f.interval == 0 {
			continue
		}
		if usage, found := s.meter.Read(f.reader); found {
			if s.latest.Known[jobset.Memory] && (!usage.Known[jobset.Memory] || s.latest.Values[jobset.Memory] > usage.Values[jobset.Memory]) {
				for _, column := range [...]int{jobset.Memory, jobset.Cache, jobset.Swap} {
					usage.Values[column], usage.Known[column] = s.latest.Values[column], s.latest.Known[column]
				}
			}
			s.latest, s.unfiled = reading{usage, metric.TimeOf(time.Now())}, true
		}
	}
}

// remove ends the rows of a cgroup. With keep, another may continue them.
func (f *Feed) remove(instance string, at metric.Time, keep bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.find(instance)
	if s == nil || s.gone != 0 {
		return
	}
	s.meter.Close()
	s.gone, s.keep = at, keep
	if s.unfiled && s.closing.at == 0 {
		s.closing = s.latest
	}
	if f.interval == 0 {
		f.series = slices.DeleteFunc(f.series, func(s *series) bool { return s.gone != 0 })
	}
}

func (f *Feed) find(instance string) *series {
	if i := slices.IndexFunc(f.series, func(s *series) bool { return s.instance == instance }); i >= 0 {
		return f.series[i]
	}
	return nil
}

// Sample adds a row for each cgroup, and sends the first and last rows that are
// due. The table must come with its Time and Interval.
func (f *Feed) Sample(t *metric.Table) (err error) {
	t.Reset(f.schema)
	f.mu.Lock()
	defer f.mu.Unlock()
	if t.Interval > 0 {
		f.interval = t.Interval
	}
	f.reader.Begin()
	for _, s := range f.series {
		if s.gone == 0 && s.closing.at == 0 && s.origin.at < t.Time {
			if usage, found := s.meter.Read(f.reader); found {
				if s.origin.at != 0 && !usage.Known[jobset.CPU] && t.Time.Sub(s.origin.at) < controllersWithin {
					s.early = t.Time
					continue
				}
				s.latest, s.unfiled = reading{usage, t.Time}, false
				row := t.Add(s.instance)
				row.Job = s.job
				usage.Fill(row)
			}
		}
	}
	err = f.sendEdges(t.Time)
	f.series = slices.DeleteFunc(f.series, func(s *series) bool {
		if s.latest.at == t.Time && !s.unfiled {
			s.filed = t.Time
		}
		return s.gone != 0 && s.closing.at == 0 && s.origin.at < t.Time && s.filed < t.Time && (!s.keep || t.Time.Sub(s.gone) > keepCounters)
	})
	return err
}

// sendEdges sends the origins from before a tick, and then the closing rows that belong under it.
func (f *Feed) sendEdges(tick metric.Time) (err error) {
	for _, s := range f.series {
		if s.origin.at == 0 || s.origin.at >= tick || s.early == tick {
			continue
		}
		if before := s.origin.at.Truncate(f.interval); before > s.filed {
			for column, known := range s.latest.Known {
				s.origin.Known[column] = (known || s.closing.Known[column]) && cgroups.IsCounter(column)
			}
			err = errors.Join(err, f.sendEdge(s, &s.origin, before))
		}
		s.origin = reading{}
	}
	for _, s := range f.series {
		if s.closing.at != 0 && s.origin.at == 0 && s.filed < tick {
			err = errors.Join(err, f.sendEdge(s, &s.closing, tick))
			s.closing = reading{}
		}
	}
	return err
}

func (f *Feed) sendEdge(s *series, r *reading, tick metric.Time) error {
	if !slices.Contains(r.Known[:len(f.schema.Metrics)], true) {
		return nil
	}
	f.edge.Reset(f.schema)
	f.edge.Time, f.edge.Offset, f.edge.Interval = tick, metric.Offset(r.at-tick), f.interval
	row := f.edge.Add(s.instance)
	row.Job, s.filed = s.job, tick
	r.Fill(row)
	return f.send(&f.edge)
}

// Close ends the sampling, and sends the rows that were waiting for a tick.
func (f *Feed) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.interval == 0 {
		return nil
	}
	err := f.sendEdges(metric.TimeOf(time.Now()).Truncate(f.interval).Add(f.interval))
	f.interval = 0
	return err
}
