package usage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/store"
)

// measure adds the nodes' CPU time, GPU time and energy to their timelines.
func (m *month) measure(ctx context.Context) error {
	if err := m.countCPUs(ctx); err != nil {
		return err
	}
	if len(m.reporting) > 0 {
		if err := m.measureUse(ctx); err != nil {
			return err
		}
	}
	return m.measureEnergy(ctx) // a node's controller meters it while it is silent too
}

func (m *month) measureUse(ctx context.Context) error {
	nothing := func(*quantity.Source, *quantity.Stretch) {}
	if err := m.integrate(ctx, quantity.CPU().OfNodes(), m.fleet.chosen, func(s *segment) *integral { return &s.busyCPUs }, nothing); err != nil {
		return err
	}
	return m.integrate(ctx, quantity.GPU(), m.fleet.chosen, func(s *segment) *integral { return &s.busyGPUs }, m.noteGPUs)
}

func (m *month) noteGPUs(_ *quantity.Source, stretch *quantity.Stretch) {
	first, last := &stretch.Points[0], &stretch.Points[len(stretch.Points)-1]
	t := m.timelines[stretch.Node]
	t.hasGPUs = true
	segments := t.during(metric.Period{From: first.At - first.Interval, To: last.At})
	for i := range segments {
		segments[i].gpuCount = max(segments[i].gpuCount, stretch.Instances)
	}
}

// integrate reads a quantity of some nodes, or of all, into the timelines, and tells note of each stretch that had a value in the month.
func (m *month) integrate(ctx context.Context, q quantity.Quantity, nodes []string, into func(*segment) *integral, note func(*quantity.Source, *quantity.Stretch)) error {
	paces, idleLevels := map[string]*pace{}, map[string]float64{}
	var readings []reading
	reader := quantity.Reader{
		Data: m.view, Expected: slices.Sorted(maps.Keys(m.reporting)),
		Rows: store.Query{Nodes: nodes, From: m.From, To: m.To, Margin: quantity.Margin, Resolution: m.resolution},
	}
	reader.Emit = func(source *quantity.Source, stretch *quantity.Stretch) bool {
		node := stretch.Node
		t := m.timelines[node]
		if t == nil {
			return false
		}
		if paces[node] == nil {
			paces[node], idleLevels[node] = &pace{}, math.Inf(1)
		}
		readings = m.appendReadings(readings[:0], source, stretch.Points, paces[node])
		if len(readings) == 0 {
			return false
		}
		if level, known := t.idleLevel(readings); known {
			idleLevels[node] = level
		}
		idle := idleLevels[node]
		t.makeRoomForReadings()
		for i := range readings {
			t.spread(&readings[i], idle, into)
		}
		note(source, stretch)
		return true
	}
	if err := reader.Read(ctx, q.In(m.view)); err != nil {
		return fmt.Errorf("reading the nodes' %s: %w", q.Name, err)
	}
	return nil
}

// appendReadings gives the points that lie in the month the periods that they stand for.
func (m *month) appendReadings(readings []reading, source *quantity.Source, points []quantity.Point, p *pace) []reading {
	if !source.Rate {
		p.learn(len(points), func(i int) metric.Time { return points[i].At })
	}
	for i := range points {
		point := &points[i]
		r := reading{metric.Period{From: point.From, To: point.At}, point.Value}
		if !source.Rate {
			r.From = p.since(point.Tick, point.At, point.Interval, point.RolledUp)
		}
		if point.Known && m.Overlap(r.From, r.To) > 0 {
			readings = append(readings, r)
			m.noteWindow(point.Interval, point.RolledUp)
		}
	}
	return readings
}

func (c *census) noteWindow(interval metric.Time, rolledUp bool) {
	if rolledUp {
		c.window = max(c.window, interval)
	}
}

// countCPUs finds how many each node has. For one that is silent all month, it goes by its last rows.
func (m *month) countCPUs(ctx context.Context) error {
	if err := m.readCPUCounts(ctx, slices.Sorted(maps.Keys(m.reporting)), m.Period); err != nil {
		return err
	}
	var silent []string
	var lastDays metric.Period
	for name := range m.timelines {
		n := m.fleet.node(name)
		if n.cpus == 0 && !n.lookedBack && n.rows.To > 0 && m.reporting[name] == nil {
			n.lookedBack = true
			silent = append(silent, name)
			lastDays = lastDays.Widen(metric.Period{From: max(0, n.rows.To.Add(-48*time.Hour)), To: n.rows.To})
		}
	}
	return m.readCPUCounts(ctx, silent, lastDays)
}

func (m *month) readCPUCounts(ctx context.Context, nodes []string, period metric.Period) error {
	highest := func(stretch *quantity.Stretch) (count float64) {
		for i := range stretch.Points {
			count = max(count, stretch.Points[i].Value)
		}
		return math.Round(count)
	}
	for _, way := range []struct {
		source quantity.Source
		count  func(*quantity.Stretch) float64
	}{
		{quantity.OnlineCPUs(), highest},
		{quantity.EachCPU(), func(stretch *quantity.Stretch) float64 { return float64(stretch.Instances) }},
		{quantity.AllCPUTime(), highest},
	} {
		if len(nodes) == 0 {
			return nil
		}
		found := map[string]float64{}
		reader := quantity.Reader{Data: m.view, Rows: store.Query{Nodes: nodes, From: period.From, To: period.To, Resolution: time.Hour}}
		reader.Emit = func(_ *quantity.Source, stretch *quantity.Stretch) bool {
			found[stretch.Node] = max(found[stretch.Node], way.count(stretch))
			return found[stretch.Node] > 0
		}
		if err := reader.Read(ctx, quantity.Quantity{Sources: []quantity.Source{way.source}}.In(m.view)); err != nil {
			return fmt.Errorf("counting the nodes' CPUs: %w", err)
		}
		for name, count := range found {
			n := m.fleet.node(name)
			n.cpus = cmp.Or(count, n.cpus)
		}
		nodes = slices.DeleteFunc(nodes, func(name string) bool { return found[name] > 0 })
	}
	return nil
}
