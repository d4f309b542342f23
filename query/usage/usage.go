// Package usage works out what became of a cluster's capacity. It goes through a period a month
// at a time, so a month has the same figures by itself as within its year.
package usage

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"time"

	"strobe/internal/parallel"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/query"
	"strobe/store"
)

// Compute answers a query as of now. The site's tariff fills in what the query's lacks.
func Compute(ctx context.Context, view store.View, q query.UsageQuery, site query.Tariff, now metric.Time) (*query.Usage, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	zone, err := q.Location()
	if err != nil {
		return nil, err
	}
	period := periodOf(&q, zone, now)
	if period.To <= period.From {
		return nil, query.Refuse(fs.ErrInvalid, "the period begins at %s, which has yet to come", period.From)
	}
	nodes, err := newFleet(ctx, view, q.Nodes)
	if err != nil {
		return nil, err
	}
	c := &census{view: view, fleet: nodes, period: period, now: now, zone: zone, meters: map[string]bool{}, groups: newGroups(&q)}
	for from := period.From; from < period.To; {
		to := min(period.To, startOfMonth(from, zone, 1))
		if err := c.addMonth(ctx, metric.Period{From: from, To: to}); err != nil {
			return nil, err
		}
		from = to
	}
	if len(q.Nodes) > 0 && len(nodes.nodes) == 0 {
		return nil, query.Refuse(fs.ErrNotExist, "no rows or jobs are known of %s; `strobe node list` gives the nodes", words.Nodes(nodes.chosen))
	}
	return c.answer(&q, q.Or(site)), nil
}

func periodOf(q *query.UsageQuery, zone *time.Location, now metric.Time) metric.Period {
	if q.From == 0 {
		return metric.Period{From: startOfMonth(now, zone, -1), To: startOfMonth(now, zone, 0)}
	}
	return metric.Period{From: q.From, To: min(cmp.Or(q.To, now), now)}
}

// startOfMonth returns that of the month which is some months after t's.
func startOfMonth(t metric.Time, zone *time.Location, later time.Month) metric.Time {
	year, month, _ := t.UTC().In(zone).Date()
	return startOfDay(year, month+later, 1, zone)
}

func startOfDay(year int, month time.Month, day int, zone *time.Location) metric.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	// Where summer time skips midnight, Date may give the evening before.
	if start.Day() != time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day() {
		_, start = start.ZoneBounds()
	}
	return metric.TimeOf(start)
}

// census is one computation.
type census struct {
	view   store.View
	fleet  *fleet
	period metric.Period
	now    metric.Time
	zone   *time.Location

	groups *groups
	// anyReported means that some node has had rows in the period.
	anyReported bool
	// window is the longest of the roll-ups that have been read.
	window metric.Time
	meters map[string]bool
	damage query.Damage
}

// month is a calendar month, or what lies of it in the period.
type month struct {
	*census
	metric.Period
	days []day
	// resolution is the store.Query's for all of its readings.
	resolution time.Duration
	reporting  map[string]metric.Periods
	// timelines are those of the nodes that are in service.
	timelines map[string]*timeline
	// held is addJob's, and is kept for its memory.
	held []metric.Period
}

type day struct {
	metric.Period
	// name is the date, which begins with the month's name.
	name string
}

func (d *day) month() string { return d.name[:len("2006-01")] }

func daysOf(period metric.Period, zone *time.Location) (days []day) {
	for from := period.From; from < period.To; {
		local := from.UTC().In(zone)
		to := min(period.To, startOfDay(local.Year(), local.Month(), local.Day()+1, zone))
		days = append(days, day{metric.Period{From: from, To: to}, local.Format(time.DateOnly)})
		from = to
	}
	return days
}

func (c *census) addMonth(ctx context.Context, period metric.Period) (err error) {
	m := &month{census: c, Period: period, days: daysOf(period, c.zone), timelines: map[string]*timeline{}}
	for _, n := range c.fleet.nodes {
		n.timeline.holdings = n.timeline.holdings[:0]
	}
	if err := m.readJobs(ctx); err != nil {
		return err
	}
	senders := c.fleet.sendersIn(period)
	m.resolution = resolutionFor(len(senders), period)
	m.reporting, err = c.readReporting(ctx, senders, c.fleet.chosen, period, m.resolution)
	if err != nil {
		return err
	}
	m.allowForRowsInTransit()
	c.anyReported = c.anyReported || len(m.reporting) > 0
	service, err := m.servicePeriods(ctx)
	if err != nil {
		return err
	}
	nodes := slices.Sorted(maps.Keys(service))
	if err := m.makeTimelines(ctx, nodes, service); err != nil {
		return err
	}
	if err := m.measure(ctx); err != nil {
		return err
	}
	// A fixed order of additions gives the same last digits each time.
	for _, node := range nodes {
		m.addNode(node)
	}
	return ctx.Err()
}

func (m *month) makeTimelines(ctx context.Context, nodes []string, service map[string]metric.Period) error {
	const nodesPerTask = 128
	for _, node := range nodes {
		m.timelines[node] = &m.fleet.node(node).timeline
	}
	var tasks []parallel.Task
	for some := range slices.Chunk(nodes, nodesPerTask) {
		tasks = append(tasks, func(context.Context) error {
			for _, node := range some {
				m.timelines[node].divide(service[node], m.days)
			}
			return nil
		})
	}
	return parallel.Run(ctx, runtime.GOMAXPROCS(0), tasks...)
}

// resolutionFor returns the finest roll-up that keeps the reading of a quantity to a second or so.
func resolutionFor(nodes int, period metric.Period) time.Duration {
	const mostPoints, longestRaw = 2_000_000, 6 * time.Hour
	length := period.To.Sub(period.From)
	fits := func(window time.Duration) bool { return int64(nodes)*int64(length/window) <= mostPoints }
	switch {
	case length <= longestRaw && fits(time.Second):
		return 0
	case fits(time.Minute):
		return time.Minute
	case fits(10 * time.Minute):
		return 10 * time.Minute
	}
	return time.Hour
}

// allowForRowsInTransit keeps every node from seeming silent for the last seconds before the present.
func (m *month) allowForRowsInTransit() {
	const longestDelay = time.Minute
	for _, periods := range m.reporting {
		if last := &periods[len(periods)-1]; m.now.Sub(last.To) < longestDelay {
			last.To = m.To
		}
	}
}

func (c *census) answer(q *query.UsageQuery, tariff query.Tariff) *query.Usage {
	rows := func(by string) []query.UsageRow { return c.groups.rows(by, tariff, c.anyReported) }
	usage := &query.Usage{
		From: c.period.From, To: c.period.To, Zone: c.zone.String(), By: q.By, Rows: []query.UsageRow{},
		Total:             c.groups.total.row(tariff, c.anyReported),
		ResolutionSeconds: c.window.Sub(0).Seconds(), EnergyMeters: slices.Sorted(maps.Keys(c.meters)), Tariff: tariff, Damage: c.damage,
	}
	if q.By != "" {
		usage.Rows = rows(q.By)
	}
	if q.Overview {
		usage.Days, usage.Months, usage.Partitions = rows(query.ByDay), rows(query.ByMonth), rows(query.ByPartition)
	}
	return usage
}
