package lateness

import (
	"context"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// series is one row of a signal, reduced to a few figures for each block. They are NaN where too little is known.
type series struct {
	node, instance string
	set            string
	interval       time.Duration
	// high and low are the levels between which it moves. They are kept only for the signals that need them.
	mean, high, low []float64
	// waves are those of traffic, at the length of a step.
	waves [][]complex128
}

// table is the series of a signal.
type table []*series

// across returns the median of a figure in a block.
func (t table) across(figure func(*series) []float64, b int) float64 {
	return median(calc.Values(t, func(s *series) float64 { return figure(s)[b] }))
}

func (t table) byNode() map[string]*series {
	index := make(map[string]*series, len(t))
	for _, s := range t {
		index[s.node] = s
	}
	return index
}

func means(s *series) []float64 { return s.mean }
func highs(s *series) []float64 { return s.high }
func lows(s *series) []float64  { return s.low }

// survey is some nodes over some blocks. It holds the ticks of only a few nodes at a time.
type survey struct {
	reader *signals.Reader
	tick   time.Duration
	nodes  []string
	blocks []block
	tables map[signals.Signal]table
}

func newSurvey(reader *signals.Reader, tick time.Duration, nodes []string, blocks []block) *survey {
	return &survey{reader: reader, tick: tick, nodes: nodes, blocks: blocks, tables: map[signals.Signal]table{}}
}

// load reads those of the signals that s lacks.
func (s *survey) load(ctx context.Context, wanted ...signals.Signal) error {
	wanted = calc.Filter(wanted, func(signal signals.Signal) bool { return s.tables[signal] == nil })
	slices.Sort(wanted)
	wanted = slices.Compact(wanted)
	// Ranks and timers have many rows, of which only the means count. Their grid has a few cells to a block.
	isWide := func(signal signals.Signal) bool { return signal == signals.RankInMPI || signal == signals.AppTime }
	const cellsPerBlock = 8
	coarse := s.tick * max(1, min(s.blocks[0].To.Sub(s.blocks[0].From)/cellsPerBlock, 30*time.Second)/s.tick)
	if err := s.loadAt(ctx, coarse, calc.Filter(wanted, isWide)); err != nil {
		return err
	}
	return s.loadAt(ctx, s.tick, slices.DeleteFunc(wanted, isWide))
}

func (s *survey) loadAt(ctx context.Context, step time.Duration, wanted []signals.Signal) error {
	if len(wanted) == 0 {
		return nil
	}
	type key struct {
		signal         signals.Signal
		node, instance string
	}
	all := map[key]*series{}
	for _, signal := range wanted {
		s.tables[signal] = table{}
	}
	for first, end := 0, 0; first < len(s.blocks); first = end {
		end = s.endOfRun(first)
		period := metric.Period{From: s.blocks[first].From, To: s.blocks[end-1].To}
		const rowsPerNode, mostNodes = 256, 256
		atOnce := max(1, min(signals.MaxCells/rowsPerNode/(1+int(period.To.Sub(period.From)/step)), mostNodes))
		for g, err := range s.reader.Grids(ctx, period, step, slices.Collect(slices.Chunk(s.nodes, atOnce)), wanted) {
			if err != nil {
				return err
			}
			for _, signal := range wanted {
				for _, row := range g.Table(signal).Rows {
					k := key{signal, row.Node, row.Instance}
					if all[k] == nil {
						all[k] = newSeries(row, g.Table(signal).Interval, len(s.blocks))
						s.tables[signal] = append(s.tables[signal], all[k])
					}
					for b := first; b < end; b++ {
						all[k].reduce(signal, b, s.blocks[b].step, row.Values[g.Index(s.blocks[b].From):g.Index(s.blocks[b].To)])
					}
				}
			}
		}
	}
	return nil
}

// endOfRun returns the end of the blocks that lie close enough after one to be read with it.
func (s *survey) endOfRun(first int) int {
	const longestGap = 500
	end := first + 1
	for end < len(s.blocks) && s.blocks[end].From.Sub(s.blocks[end-1].To) <= longestGap*s.tick {
		end++
	}
	return end
}

func newSeries(row signals.Row, interval time.Duration, blocks int) *series {
	return &series{
		node: row.Node, instance: row.Instance, set: row.Set, interval: interval,
		mean: unknown(blocks), high: unknown(blocks), low: unknown(blocks), waves: make([][]complex128, blocks),
	}
}

func unknown(n int) []float64 { return slices.Repeat([]float64{math.NaN()}, n) }

func (s *series) reduce(signal signals.Signal, b int, step float64, values []float32) {
	known := calc.Known(values)
	if len(known) == 0 || 2*len(known) < len(values) {
		return
	}
	s.mean[b] = calc.Mean(known)
	switch signal {
	case signals.Sent, signals.Received:
		if step > 0 {
			s.waves[b] = waves(values, step)
		}
	case signals.CPU, signals.UserCPU, signals.Power, signals.MemoryBandwidth, signals.GPUInUse, signals.SMActivity, signals.GPUPower, signals.GPUClock:
		s.low[b] = calc.Select(known, len(known)/10)
		s.high[b] = calc.Select(known, len(known)-1-len(known)/6)
	default:
	}
}
