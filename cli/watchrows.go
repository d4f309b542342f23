package cli

import (
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/query"
	"strobe/query/follow"
	"strobe/view/tabular"
)

// countGrace is how long --count waits for the other nodes, which send at different moments of a second.
const countGrace = 2 * time.Second

var errCounted = errors.New("enough readings have been printed")

// watchPrinter prints the updates of a watch.
type watchPrinter struct {
	command *watchCommand
	// table and metrics are set by the first row, since the set may have had none before.
	table   *tabular.Writer
	metrics []metric.Metric
	series  map[follow.Key]*watched
	values  []metric.Value

	// Rows before start are there for the first rates.
	start, resume metric.Time
	// doneAt is set once a series has reached --count.
	doneAt time.Time
}

type watched struct {
	counters []metric.CounterTracker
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
	if p.table == nil {
		return nil
	}
	return p.table.Flush()
}

func (p *watchPrinter) print(s *metric.Series) error {
	if p.metrics == nil {
		p.metrics = slices.Clone(s.Schema.Metrics)
	}
	columns := make([]int, len(p.metrics))
	for i, m := range p.metrics {
		columns[i] = s.Schema.Index(m.Name)
	}
	for i := range s.Len() {
		w := p.seriesOf(s, i)
		// Whoever asks for one rate has no use for the reading that it is measured from.
		baseline := w.latest == 0 && p.command.Count != nil && slices.ContainsFunc(p.metrics, p.isRate)
		w.latest = s.Times[i]
		p.fill(s, i, columns, w)
		if s.Times[i] < p.start || baseline || !p.counts(s, w) {
			continue
		}
		if err := p.row(); err != nil {
			return err
		}
	}
	if p.command.Format == tabular.Table {
		return nil // the whole round decides the widths
	}
	return p.flush()
}

func (p *watchPrinter) isRate(m metric.Metric) bool {
	return p.command.Rate && m.Kind == metric.Counter
}

func (p *watchPrinter) seriesOf(s *metric.Series, i int) *watched {
	key := follow.KeyOf(s, i)
	if s.Schema.Reduces.By != "job" && s.Schema.Set != appset.Schema.Set {
		key.Job = "" // a node's counters run on from one job to the next
	}
	if p.series[key] == nil {
		w := &watched{}
		for _, m := range p.metrics {
			w.counters = append(w.counters, metric.CounterTracker{Slack: m.Slack})
		}
		p.series[key] = w
	}
	return p.series[key]
}

func (p *watchPrinter) fill(s *metric.Series, i int, columns []int, w *watched) {
	var offset metric.Value
	if s.Offsets[i] != metric.NoOffset {
		offset = metric.IntValue(int64(s.Offsets[i]))
	}
	p.values = append(p.values[:0], metric.TextValue(s.Times[i].String()),
		metric.TextValue(s.Node), metric.TextValue(s.Instance), metric.TextValue(s.Jobs[i]), offset)
	rates := rowPrinter{rounds: p.command.Format == tabular.Table}
	for n, column := range columns {
		var value metric.Value
		if column >= 0 {
			value = s.Value(i, column)
		}
		if p.isRate(p.metrics[n]) {
			value = rates.rate(w.counters[n].Observe(s.At(i), value))
		}
		p.values = append(p.values, value)
	}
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
		if by := s.Schema.Reduces.By; by == "cluster" || by == "job" && p.command.Job != "" {
			p.doneAt = time.Now() // there is no other node
		}
	}
	return true
}

func (p *watchPrinter) row() error {
	if p.table == nil {
		names := metric.KeyColumns()
		for _, m := range p.metrics {
			if p.isRate(m) && p.command.Format == tabular.Table {
				m.Name += "/s"
			}
			names = append(names, m.Name)
		}
		p.table = tabular.New(os.Stdout, p.command.Format, names...)
	}
	return p.table.Row(p.values...)
}
