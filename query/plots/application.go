package plots

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/query"
)

const (
	maxAppPanels = 12
	maxAppPhases = 32
	maxAppCells  = 4 * maxCells
)

// application is what a job published about itself.
type application struct {
	panels []*query.Panel
	phases []query.Phase
	notes  []string
}

// appPlot gathers the series that differ only in their rank.
type appPlot struct {
	*binner
	quantity query.Quantity
	column   int
	terms    []term
	across   string
}

// appReader sorts the series of set app into plots.
type appReader struct {
	reading
	step           metric.Time
	metrics, phase map[string]*appPlot
	skipped        map[string]bool
	values, cells  int
}

func (d dataset) application(ctx context.Context, r reading) (application, error) {
	a := appReader{reading: r, metrics: map[string]*appPlot{}, phase: map[string]*appPlot{}, skipped: map[string]bool{}}
	a.step = roundStep(r.Period, min(r.columns, max(24, panelCells/max(1, r.job.Ranks))))
	if err := a.read(ctx, d); err != nil {
		note, err := excuse("What the application published", err)
		return application{phases: []query.Phase{}, notes: []string{note}}, err
	}
	app := application{phases: a.phases()}
	for _, name := range slices.Sorted(maps.Keys(a.metrics)) {
		plot := a.metrics[name]
		plot.flush()
		if len(plot.tracks) > 0 {
			p := newPanel(plot.quantity, plot.field, plot.members())
			p.Across, app.panels = plot.across, append(app.panels, p)
		}
	}
	if len(a.skipped) > 0 {
		app.notes = []string{fmt.Sprintf("%d more of the application's metrics and phases are not shown; `strobe query --set app` has them all.", len(a.skipped))}
	}
	return app, nil
}

func (a *appReader) read(ctx context.Context, d dataset) error {
	if d.schema(appset.Schema.Set) == nil {
		return nil
	}
	column := func(i int) string { return appset.Schema.Metrics[i].Name }
	for s, err := range d.Scan(ctx, a.query(appset.Schema.Set, []string{column(appset.Value), column(appset.Count), column(appset.Duration)}, a.step)) {
		if err != nil {
			return err
		}
		if s.Len() == 0 {
			continue
		}
		name, tags := appset.Parse(s.Instance)
		rank, ranked := tags[appset.RankTag]
		delete(tags, appset.RankTag)
		// It only says that another job on that node had the name first.
		delete(tags, appset.OwnerTag)
		plot := a.plotOf(s, name, tags)
		if plot == nil {
			continue
		}
		member := s.Node
		if ranked {
			member, plot.across = "rank "+rank, "ranks"
		}
		a.cells -= len(plot.tracks) * plot.Columns
		plot.add(member, s, plot.column, plot.terms, plot.stream(s).interval(s))
		a.cells += len(plot.tracks) * plot.Columns
		a.values += s.Len() * len(s.Columns)
		if a.values > maxValues/4 || a.cells > maxAppCells || len(plot.tracks) > maxMembers {
			return query.Refuse(query.ErrTooLarge, "there is too much of it to plot; zoom in on a shorter period")
		}
	}
	return nil
}

// plotOf returns nil for a series that has no values, or for which there is no room.
func (a *appReader) plotOf(s *metric.Series, name string, tags map[string]string) *appPlot {
	const value, count, timer = 0, 1, 2
	plots, most, title := a.metrics, maxAppPanels, appset.Instance(name, tags)
	switch name {
	case appset.Phase:
		plots, most, title = a.phase, maxAppPhases, tags[appset.PhaseTag]
	case appset.MPI:
		// All operations are added up, and there is always room for them.
		most, title = maxAppPanels+1, appset.MPI
	}
	if plots[title] != nil {
		return plots[title]
	}
	if len(plots) >= most {
		a.skipped[title] = true
		return nil
	}
	plot := &appPlot{quantity: query.Quantity{Metric: "app:" + title, Title: title, Intensive: true}, across: "nodes", terms: []term{{weight: 1}}}
	switch has := func(column int) bool { return slices.Contains(s.Columns[column].Known, true) }; {
	case has(timer):
		const percentPerNanosecond = 1e-7
		plot.column, plot.terms[0].weight = timer, percentPerNanosecond
		plot.quantity.Title, plot.quantity.Unit = "Time in "+title, unitPercent
	case has(count):
		plot.column, plot.quantity.Unit = count, "per_second"
	case has(value):
		plot.column = value
		if name == appset.Phase {
			plot.terms[0].weight = 100
		}
	default:
		return nil
	}
	if name == appset.MPI {
		plot.quantity.Metric, plot.quantity.Title = appset.MPI, "Time in MPI"
	}
	step := roundUp(a.step, max(1, metric.Time(s.Interval.Microseconds())))
	plot.binner = newBinner(&field{grid: newGrid(a.Period, step), tracks: map[string]*track{}}, a.bounds(), false)
	plots[title] = plot
	return plot
}

func (a *appReader) phases() []query.Phase {
	const most = 50 // per cent of the ranks' time
	phases := []query.Phase{}
	for name, plot := range a.phase {
		plot.flush()
		shares, _ := plot.total(plot.members(), true)
		for column, share := range shares {
			switch {
			case !share.Known() || share < most:
			case column > 0 && shares[column-1] >= most:
				phases[len(phases)-1].To = plot.Start(column + 1)
			default:
				phases = append(phases, query.Phase{Name: name, Period: query.Period{From: plot.Start(column), To: plot.Start(column + 1)}})
			}
		}
	}
	// A phase comes before those within it, which are drawn over it.
	slices.SortFunc(phases, func(a, b query.Phase) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To), cmp.Compare(a.Name, b.Name))
	})
	return phases
}
