// Package congestion relates a job's waits to send to the traffic of other jobs on the same switches.
package congestion

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
	"strobe/store"
)

// mostBins is into how many equal parts a job is cut, unless those would be shorter than a second.
const mostBins = 240

// grid cuts the measured part of a job into bins.
type grid struct {
	job   *measure.Job
	width metric.Time
	bins  int
}

func newGrid(job *measure.Job) grid {
	length := job.Part.End - job.Part.Start
	width := max(metric.Time(time.Second.Microseconds()), (length+mostBins-1)/mostBins)
	return grid{job, width, int((length + width - 1) / width)}
}

func (g grid) bin(i int) metric.Period {
	from := g.job.Part.Start + metric.Time(i)*g.width
	return metric.Period{From: from, To: min(from+g.width, g.job.Part.End)}
}

// curve is a rate in each bin. Its sums are in single precision, since a wide job has one for each node.
type curve struct{ total, covered []float32 }

func (g grid) newCurve() *curve { return &curve{make([]float32, g.bins), make([]float32, g.bins)} }

// overlaps gives the bins into which a point's interval reaches, with the microseconds that it has in each.
func (g grid) overlaps(p *quantity.Point) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		from, to := max(p.From, g.job.Part.Start), min(p.At, g.job.Part.End)
		for i := int((from - g.job.Part.Start) / g.width); from < to; i++ {
			end := min(to, g.bin(i).To)
			if !yield(i, float64(end-from)) {
				return
			}
			from = end
		}
	}
}

func (g grid) add(c *curve, p *quantity.Point) {
	for i, length := range g.overlaps(p) {
		c.total[i] += float32(p.Value * length)
		c.covered[i] += float32(length)
	}
}

// at is NaN for a bin in which nothing was measured.
func (c *curve) at(i int) float64 { return float64(c.total[i]) / float64(c.covered[i]) }

// scan gives each port's known points of some sources of one set, with the index of its source.
func (g grid) scan(ctx context.Context, nodes []string, sources []quantity.Source, visit func(int, *quantity.Stretch, *quantity.Point)) error {
	rows := store.Query{Nodes: nodes, From: g.job.Part.Start, To: g.job.Part.End, Margin: 1, Resolution: g.width.Sub(0)}
	evaluators := make([]quantity.Evaluator, len(sources))
	for i, source := range sources {
		evaluators[i] = quantity.Evaluator{Source: source, Group: quantity.ByInstance, Emit: func(s *quantity.Stretch) {
			for k := range s.Points {
				if p := &s.Points[k]; p.Known && g.job.Part.Suspensions.Overlap(p.From, p.At) == 0 {
					visit(i, s, p)
				}
			}
		}}
		evaluators[i].Ask(&rows, false)
	}
	for series, err := range g.job.Source.Scan(ctx, rows) {
		if err != nil {
			return fmt.Errorf("reading set %s: %w", rows.Set, err)
		}
		for i := range evaluators {
			evaluators[i].Add(series)
		}
	}
	for i := range evaluators {
		evaluators[i].Flush()
	}
	return nil
}

// isOwn reports whether the job had a node to itself for a point's whole interval. Ports count for the whole node.
func isOwn(spans []metric.Span, p *quantity.Point) bool {
	for i := range spans {
		if span := &spans[i]; !span.Shared && !span.Unused && span.From <= p.From && p.At <= span.To {
			return true
		}
	}
	return false
}

// Waits are those of a job's nodes, in the unit of quantity.Fabric.Waits.
type Waits struct {
	grid
	fabric quantity.Fabric
	// byNode has the port that waited most. The others may be idle, or their counters may have stopped long ago.
	byNode map[string]*portWaits
	// interval is the longest between two readings.
	interval metric.Time
	// Stopped means that the counter of a port that had waited was lost before the job's end, as when it reaches 32 bits.
	Stopped bool
}

type portWaits struct {
	*curve
	name string
	sum  float64
	last metric.Time
}

// ReadWaits takes the counter that shows the most. It returns nil if there is none.
func ReadWaits(ctx context.Context, job *measure.Job) (most *Waits, _ error) {
	for _, fabric := range quantity.Fabrics() {
		if !job.HasSet(fabric.State().Set) {
			continue
		}
		sources := calc.Filter(fabric.Waits(), func(s quantity.Source) bool { return s.Fits(job.Source.Schema(s.Set)) })
		if len(sources) == 0 || len(job.Nodes) == 0 {
			continue
		}
		each, err := readWaits(ctx, newGrid(job), fabric, sources)
		if err != nil {
			return nil, err
		}
		for _, w := range each {
			if len(w.byNode) > 0 && (most == nil || w.total() > most.total()) {
				most = w
			}
		}
	}
	return most, nil
}

func readWaits(ctx context.Context, g grid, fabric quantity.Fabric, sources []quantity.Source) ([]*Waits, error) {
	type key struct {
		source     int
		node, port string
	}
	each := make([]*Waits, len(sources))
	for i := range each {
		each[i] = &Waits{grid: g, fabric: fabric, byNode: map[string]*portWaits{}}
	}
	ports := map[key]*portWaits{}
	var current key
	var port *portWaits
	var spans []metric.Span
	err := g.scan(ctx, g.job.Nodes, sources, func(source int, s *quantity.Stretch, p *quantity.Point) {
		if k := (key{source, s.Node, s.Group}); k != current {
			current, port, spans = k, ports[k], g.job.Spans[s.Node]
		}
		if !isOwn(spans, p) {
			return
		}
		if port == nil {
			port = &portWaits{curve: g.newCurve(), name: s.Group}
			ports[current] = port
		}
		g.add(port.curve, p)
		port.sum, port.last = port.sum+p.Value*float64(p.At-p.From), p.At
		w := each[source]
		w.interval = max(w.interval, p.Interval)
	})
	for k, port := range ports {
		if other := each[k.source].byNode[k.node]; other == nil || cmp.Or(cmp.Compare(port.sum, other.sum), cmp.Compare(other.name, port.name)) > 0 {
			each[k.source].byNode[k.node] = port
		}
	}
	for _, w := range each {
		w.Stopped = slices.ContainsFunc(w.Nodes(), w.hasStopped)
	}
	return each, err
}

func (w *Waits) hasStopped(node string) bool {
	spans := w.job.Spans[node]
	const leastPart, leastIntervals = 10, 5
	return spans[len(spans)-1].To-w.byNode[node].last > max((w.job.Part.End-w.job.Part.Start)/leastPart, leastIntervals*w.interval)
}

func (w *Waits) total() (sum float64) {
	for _, node := range slices.Sorted(maps.Keys(w.byNode)) {
		sum += w.byNode[node].sum
	}
	return sum
}

// AreHigh reports whether any node's waits matter.
func (w *Waits) AreHigh() bool { return len(w.Nodes()) > 0 }

// Nodes returns those whose waits mattered for a twentieth of the time that they were measured.
func (w *Waits) Nodes() []string {
	return calc.Filter(slices.Sorted(maps.Keys(w.byNode)), func(node string) bool {
		var known, high int
		for i := range w.bins {
			value := w.byNode[node].at(i)
			if !math.IsNaN(value) {
				known++
			}
			if value >= 1 {
				high++
			}
		}
		return high > 0 && float64(high) >= leastShare*float64(known)
	})
}
