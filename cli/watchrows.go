package cli

import (
	"errors"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/query"
	"strobe/query/follow"
	"strobe/view"
	"strobe/view/tabular"
)

// countGrace is how long --count waits for the other nodes, which send at different moments of a second.
const countGrace = 2 * time.Second

var errCounted = errors.New("enough readings have been printed")

// watchPrinter prints the updates of a watch.
type watchPrinter struct {
	command *watchCommand
	// rows and hasRates are set by the first series, since the set may have had none before.
	rows     *view.RowWriter
	hasRates bool
	printed  bool
	series   map[follow.Key]*watched

	// Rows before start are there for the first rates.
	start, resume metric.Time
	// doneAt is set once a series has reached --count.
	doneAt time.Time
}

type watched struct {
	counters view.Counters
	latest   metric.Time
	printed  int
}

func (p *watchPrinter) take(update query.Update) error {
	if update.Interrupted != nil {
		warn("%v; trying again", update.Interrupted)
		return nil
	}
	if s := update.Series; s != nil {
		if !p.command.contains(s.Node) {
			return nil
		}
		return p.print(s)
	}
	if p.start == 0 {
		p.start = update.Resume
	}
	if update.Resume > p.resume && p.command.Count == nil {
		// Jobs' series come and go, but one that is read once an hour still needs its last reading.
		maps.DeleteFunc(p.series, func(_ follow.Key, w *watched) bool { return w.latest < update.Resume.Add(-2*time.Hour) })
	}
	p.resume = update.Resume
	if !p.doneAt.IsZero() && !time.Now().Before(p.doneAt) {
		return errCounted
	}
	return p.flush()
}

func (p *watchPrinter) flush() error {
	if !p.printed {
		return nil // not even the headings
	}
	return p.rows.Flush()
}

func (p *watchPrinter) print(s *metric.Series) error {
	if p.rows == nil {
		p.rows = p.command.printer().Rows(slices.Clone(s.Schema.Metrics), p.command.Rate)
		p.hasRates = p.command.Rate && slices.ContainsFunc(s.Schema.Metrics, func(m metric.Metric) bool { return m.Kind == metric.Counter })
	}
	for i := range s.Len() {
		w := p.seriesOf(s, i)
		// Whoever asks for one rate has no use for the reading that it is measured from.
		baseline := w.latest == 0 && p.command.Count != nil && p.hasRates
		w.latest = s.Times[i]
		p.rows.Load(s, i, &w.counters)
		if s.Times[i] < p.start || baseline || !p.counts(s, w) {
			continue
		}
		p.printed = true
		if err := p.rows.Print(); err != nil {
			return err
		}
	}
	if p.command.Format == tabular.Aligned {
		return nil // the whole poll decides the widths
	}
	return p.flush()
}

func (p *watchPrinter) seriesOf(s *metric.Series, i int) *watched {
	key := follow.KeyOf(s, i)
	if s.Schema.Reduces.By != metric.ByJob && s.Schema.Set != appset.Schema.Set {
		key.Job = "" // a node's counters run on from one job to the next
	}
	if p.series[key] == nil {
		p.series[key] = new(watched)
	}
	return p.series[key]
}

// counts reports whether --count leaves room for another row of a series, and takes that room.
func (p *watchPrinter) counts(s *metric.Series, w *watched) bool {
	limit := p.command.Count
	if limit == nil || w.printed == *limit {
		return limit == nil
	}
	w.printed++
	if w.printed == *limit && p.doneAt.IsZero() {
		p.doneAt = time.Now().Add(countGrace)
		if by := s.Schema.Reduces.By; by == metric.ByCluster || by == metric.ByJob && p.command.Job != "" {
			p.doneAt = time.Now() // there is no other node
		}
	}
	return true
}
