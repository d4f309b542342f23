package load

import (
	"math/rand/v2"

	"strobe/metric"
)

// track is one recorded row, as its changes over an interval from each reading.
type track struct {
	first metric.Row
	// units has, for each column, what all of its changes are a multiple of.
	units   []uint64
	changes [][]change
	// stride is the interval, in readings.
	stride int
}

type change struct {
	column int32
	kind   changeKind
	// by is the recorded change, in the column's units, and to the value after it.
	by int64
	to uint64
}

type changeKind byte

const (
	counterRises changeKind = iota
	gaugeMoves
	floatMoves
)

func newTrack(readings []metric.Table, row, stride int) *track {
	metrics := readings[0].Schema.Metrics
	t := &track{first: readings[len(readings)-1].Rows[row], units: make([]uint64, len(metrics)), stride: min(stride, len(readings)/2)}
	for at := range len(readings) - t.stride {
		from, to := &readings[at].Rows[row], &readings[at+t.stride].Rows[row]
		var changes []change
		for i, m := range metrics {
			c := change{column: int32(i), by: int64(to.Bits[i] - from.Bits[i]), to: to.Bits[i]}
			switch {
			case c.by == 0 || !from.Known[i] || !to.Known[i] || m.Type == metric.Text:
				continue
			case m.Type == metric.Float:
				c.kind = floatMoves
			case m.Kind == metric.Gauge || c.by < 0:
				c.kind = gaugeMoves
			}
			changes = append(changes, c)
			if c.kind != floatMoves {
				t.units[i] = gcd(t.units[i], uint64(max(c.by, -c.by)))
			}
		}
		t.changes = append(t.changes, changes)
	}
	for _, changes := range t.changes {
		for i := range changes {
			changes[i].by /= int64(max(1, t.units[changes[i].column]))
		}
	}
	return t
}

func gcd(a, b uint64) uint64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// activity is how many values change, over the whole track.
func (t *track) activity() (changes int) {
	for _, c := range t.changes {
		changes += len(c)
	}
	return changes
}

// start gives a node its own level in each column that moves, and each counter its own total.
func (t *track) start(values []uint64, metrics []metric.Metric) {
	for i, recorded := range t.first.Bits {
		values[i] = recorded
		if t.units[i] > 0 {
			values[i] += t.units[i] * rand.Uint64N(recorded/t.units[i]/8+1)
		} else if metrics[i].Kind == metric.Counter && metrics[i].Type == metric.Uint {
			values[i] += rand.Uint64N(recorded/8 + 1)
		}
	}
}

// advance applies the changes at a position, each scaled by 0.75 to 1.25 so that
// nothing repeats for a compressor to find. It returns the next position.
func (t *track) advance(values []uint64, at int) int {
	noise := rand.Uint64()
	for _, c := range t.changes[at] {
		noise = noise*6364136223846793005 + 1442695040888963407
		by := uint64((c.by*int64(3<<14+noise>>49)+1<<15)>>16) * t.units[c.column]
		switch value := &values[c.column]; {
		case c.kind == floatMoves:
			*value = c.to
		case c.kind == gaugeMoves && (int64(*value+by) < 0 || *value+by > 2*c.to):
			*value = c.to // a walk must not leave what the machine could show
		default:
			*value += by
		}
	}
	at += t.stride
	if at >= len(t.changes) {
		return rand.IntN(len(t.changes))
	}
	return at
}
