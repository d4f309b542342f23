package quantity

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/metric/redfishset"
	"strobe/store"
)

// PackageMeterSet is the meter of a node's packages and DRAM.
const PackageMeterSet = "rapl"

const craySet, ipmiSet = "cray_pm", "ipmi"

// NodeMeterSets returns the meters of a whole node, GPUs included, best first.
func NodeMeterSets() []string { return []string{craySet, redfishset.Schema.Set, ipmiSet} }

// IsNodeMeter reports whether a set is one of NodeMeterSets.
func IsNodeMeter(set string) bool { return slices.Contains(NodeMeterSets(), set) }

// ControllerPower returns the sources of Power that a management controller gives, seconds apart. Its count of
// energy comes last, since that may move only once a minute, or by a whole kilowatt-hour.
func ControllerPower() []Source {
	redfish, ipmi := Level(redfishset.Schema.Set, "power_uw").named(redfishset.Node), Level(ipmiSet, "power_uw")
	redfish.Divisor, ipmi.Divisor = micro, micro
	return []Source{redfish, ipmi, rate(redfishset.Schema.Set, micro, "energy_uj").named(redfishset.Node)}
}

// IsController reports whether s is one of ControllerPower.
func (s *Source) IsController() bool { return s.Set == redfishset.Schema.Set || s.Set == ipmiSet }

// WithoutControllers returns q with only the sources that are not ControllerPower.
func (q Quantity) WithoutControllers() Quantity {
	return q.edit(func(s *Source) bool { return !s.IsController() })
}

// raplZone matches the zones that add up to a node: core and uncore lie within
// their package, and psys holds the packages.
var raplZone = regexp.MustCompile(`^package-\d+(-die-\d+)?(/dram)?(\.\d+)?$`)

// Power comes from a node's widest meter: its own, or else its packages, DRAM and GPUs together.
func Power() Quantity { return powerQuantity() }

var powerQuantity = shared(func() Quantity {
	rapl := rate(PackageMeterSet, micro, "energy_uj")
	rapl.meter = PackageMeterSet
	zones := summed(rapl)
	zones.among = "packages"
	zones.Match = func(_, zone string) bool { return raplZone.MatchString(zone) }
	whole := append([]Source{rate(craySet, micro, "energy_uj").named("node")}, ControllerPower()...)
	q := Quantity{Name: "power", Title: "Power", Unit: units.Watts, Sources: append(whole, rapl.named(metric.AllInstances), zones)}
	for _, gpus := range GPUPower().Sources {
		q.addends = append(q.addends, gpus)
		gpus.meter = gpus.Set
		q.Sources = append(q.Sources, gpus)
	}
	return q
})

// takesGPUs reports whether s is a source of Power that lacks the GPUs, or those of other makes.
func (s *Source) takesGPUs() bool { return s.meter != "" }

func (s Source) in(data Data) Quantity { return Quantity{Sources: []Source{s}}.In(data) }

// AcceleratorPower is what a node's own meter says of all its GPUs.
func AcceleratorPower() Source {
	s := rate(craySet, micro, "energy_uj")
	s.Match = func(_, domain string) bool { return strings.HasPrefix(domain, "accel") }
	return s
}

// Limits returns the ways to read a column, such as a power cap, as the capacity of q's sources in a set.
func (q Quantity) Limits(set, column string) []Source {
	return q.edit(func(s *Source) bool {
		s.Capacity = column
		*s = s.capacityOnly()
		return s.Set == set
	}).Sources
}

// Batch is a quantity that is ready to be evaluated on the nodes of Rows.
type Batch struct {
	Quantity
	Rows store.Query
}

// Batches reads what q adds from other sets, for as many nodes at a time as bounds the
// memory. Expected are the nodes that there should be, if rows names none.
func (q Quantity) Batches(ctx context.Context, data Data, rows store.Query, expected []string) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		if !slices.ContainsFunc(q.addends, func(addend Source) bool { return len(addend.in(data).Sources) > 0 }) {
			yield(Batch{q, rows}, nil)
			return
		}
		for _, part := range splitByNodes(rows, expected) {
			filled, err := q.readAddends(ctx, data, part, expected)
			if !yield(Batch{filled, part}, err) || err != nil {
				return
			}
		}
	}
}

func splitByNodes(rows store.Query, expected []string) (parts []store.Query) {
	const mostLevels = 1 << 20
	// GPUs are read once a second at most.
	each := max(1, rows.To.Sub(rows.From)/max(rows.Resolution, time.Second))
	size := max(1, int(mostLevels/each))
	if len(rows.Nodes) > 0 {
		for nodes := range slices.Chunk(rows.Nodes, size) {
			rows.Nodes = nodes
			parts = append(parts, rows)
		}
		return parts
	}
	names := slices.DeleteFunc(slices.Sorted(slices.Values(expected)), func(node string) bool {
		return node < rows.FromNode || rows.BeforeNode != "" && node >= rows.BeforeNode
	})
	for i := size; i < len(names); i += size {
		part := rows
		part.BeforeNode, rows.FromNode = names[i], names[i]
		parts = append(parts, part)
	}
	return append(parts, rows)
}

func (q Quantity) readAddends(ctx context.Context, data Data, rows store.Query, expected []string) (Quantity, error) {
	bySet := map[string]levels{}
	for _, addend := range q.addends {
		found := levels{}
		reader := Reader{Data: data, Rows: rows, Expected: expected, Emit: found.keep}
		if err := reader.Read(ctx, addend.in(data)); err != nil {
			return q, fmt.Errorf("reading the GPUs' power: %w", err)
		}
		bySet[addend.Set] = found
	}
	q.addends = nil
	return q.edit(func(s *Source) bool {
		for _, m := range Makes() {
			if s.takesGPUs() && len(bySet[m.Set]) > 0 && m.Set != s.meter {
				s.added = append(s.added, bySet[m.Set])
			}
		}
		return true
	}), nil
}

// level is a value, and the ticks between which it held.
type level struct {
	from, to metric.Time
	value    float64
}

// levels has those of each node, in order.
type levels map[string][]level

func (l levels) keep(_ *Source, stretch *Stretch) bool {
	held := l[stretch.Node]
	for i := range stretch.Points {
		p := &stretch.Points[i]
		from := p.Tick - max(1, p.Interval)
		if last := len(held) - 1; last >= 0 && 2*(p.Tick-held[last].to) <= 3*p.Interval {
			from = held[last].to
		}
		if p.Known && from < p.Tick {
			held = append(held, level{from, p.Tick, p.Value})
		}
	}
	if len(held) > 0 {
		l[stretch.Node] = held
	}
	return len(held) > 0
}

// addTo adds the node's levels, if it has any, to a stretch. A point for which they are
// lacking goes, since the rest would pass for a dip. The last of such a run stays as
// a rate's unknown point, so that the next does not stand for all the time between.
func (l levels) addTo(stretch *Stretch, isRate bool) {
	held := l[stretch.Node]
	if held == nil {
		return
	}
	kept, lacking := stretch.Points[:0], false
	for _, p := range stretch.Points {
		length := max(1, p.Interval)
		if isRate && !p.RolledUp && p.Known {
			length = p.At - p.From
		}
		mean, ok := meanOf(held, p.Tick-length, p.Tick)
		if !ok && lacking && isRate {
			kept = kept[:len(kept)-1]
		}
		lacking = !ok
		// The parts need not have had their extremes at the same moment.
		p.Value += mean
		p.Low, p.High, p.Known = p.Value, p.Value, p.Known && ok
		p.Averaged = p.RolledUp
		if ok || isRate {
			kept = append(kept, p)
		}
	}
	stretch.Points = kept
}

// meanOf returns the mean between two times, if half of that time has a level.
func meanOf(held []level, from, to metric.Time) (mean float64, ok bool) {
	first, _ := slices.BinarySearchFunc(held, from, func(l level, at metric.Time) int { return cmp.Compare(l.to, at) })
	var total, covered float64
	for _, l := range held[first:] {
		if l.from >= to {
			break
		}
		overlap := float64(min(l.to, to) - max(l.from, from))
		total += l.value * overlap
		covered += overlap
	}
	if covered == 0 || 2*covered < float64(to-from) {
		return 0, false
	}
	return total / covered, true
}
