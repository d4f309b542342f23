package view

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/query"
	"strobe/query/follow"
	"strobe/view/tabular"
)

// countGrace is how long a Watch with a Count waits for the other nodes, which send at different moments of a second.
const countGrace = 2 * time.Second

// ErrCounted ends a watch that has reached its Count.
var ErrCounted = errors.New("enough readings have been printed")

// Watch prints the updates of a watch.
type Watch struct {
	Printer Printer
	// Rates prints counters as their increase per second. OneJob says that the watch names a job.
	Rates, OneJob bool
	// Count is how many readings to print of each series, or nil for all.
	Count *int
	// Printed is set once a row has been.
	Printed bool

	// These are set by the first series, since the set may have had none before.
	rows     *RowWriter
	hasRates bool
	series   map[follow.Key]*watched

	// Rows before start are there for the first rates.
	start, resume metric.Time
	// doneAt is set once a series has reached Count.
	doneAt time.Time
}

type watched struct {
	counters Counters
	latest   metric.Time
	printed  int
}

// Take prints a series, or notes the end of a poll.
func (p *Watch) Take(update query.Update) error {
	if update.Series != nil {
		return p.print(update.Series)
	}
	p.start = cmp.Or(p.start, update.Resume)
	if update.Resume > p.resume && p.Count == nil {
		// Jobs' series come and go, but one that is read once an hour still needs its last reading.
		maps.DeleteFunc(p.series, func(_ follow.Key, w *watched) bool { return w.latest < update.Resume.Add(-2*time.Hour) })
	}
	p.resume = update.Resume
	if !p.doneAt.IsZero() && !time.Now().Before(p.doneAt) {
		return ErrCounted
	}
	return p.Flush()
}

// Flush prints what is still held.
func (p *Watch) Flush() error {
	if !p.Printed {
		return nil // not even the headings
	}
	return p.rows.Flush()
}

func (p *Watch) print(s *metric.Series) error {
	if p.rows == nil {
		p.rows = p.Printer.Rows(slices.Clone(s.Schema.Metrics), p.Rates)
		p.series = map[follow.Key]*watched{}
		p.hasRates = p.Rates && slices.ContainsFunc(s.Schema.Metrics, func(m metric.Metric) bool { return m.Kind == metric.Counter })
	}
	for i := range s.Len() {
		w := p.seriesOf(s, i)
		// Whoever asks for one rate has no use for the reading that it is measured from.
		baseline := w.latest == 0 && p.Count != nil && p.hasRates
		w.latest = s.Times[i]
		p.rows.Load(s, i, &w.counters)
		if s.Times[i] < p.start || baseline || !p.counts(s, w) {
			continue
		}
		p.Printed = true
		if err := p.rows.Print(); err != nil {
			return err
		}
	}
	if p.Printer.Format == tabular.Aligned {
		return nil // the whole poll decides the widths
	}
	return p.Flush()
}

func (p *Watch) seriesOf(s *metric.Series, i int) *watched {
	key := follow.KeyOf(s, i)
	if s.Schema.Reduces.By != metric.ByJob && s.Schema.Set != appset.Schema.Set {
		key.Job = "" // a node's counters run on from one job to the next
	}
	if p.series[key] == nil {
		p.series[key] = new(watched)
	}
	return p.series[key]
}

// counts reports whether Count leaves room for another row of a series, and takes that room.
func (p *Watch) counts(s *metric.Series, w *watched) bool {
	if p.Count == nil || w.printed == *p.Count {
		return p.Count == nil
	}
	w.printed++
	if w.printed == *p.Count && p.doneAt.IsZero() {
		p.doneAt = time.Now().Add(countGrace)
		if by := s.Schema.Reduces.By; by == metric.ByCluster || by == metric.ByJob && p.OneJob {
			p.doneAt = time.Now() // there is no other node
		}
	}
	return true
}
