package lateness

import (
	"math"
	"slices"

	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/signals"
)

// Bound says how an estimate relates to the truth.
type Bound int

// The bounds.
const (
	About Bound = iota
	AtLeast
	AtMost
)

// bound is AtLeast for a witness that sees only a part of a wait: polling is partly outside
// the kernel, some traffic is not late, and the dips of a node's power are of unknown depth.
func (w witness) bound() Bound {
	switch {
	case w.sign.IsCause():
		return AtMost
	case w.sign >= PollsLeast, w.signal == signals.Power, w.signal == signals.UserCPU:
		return AtLeast
	default:
		return About
	}
}

// delay takes the units that were last, and all.
func (h *hearing) delay(last, all []unitMean, design Design) *Delay {
	d := &Delay{
		Design: design, Sign: h.sign, Signal: h.signal, Began: h.began(), Late: last[0].late, blocks: h.blocks[h.from:h.to],
		Held: float64(h.episode.lateBlocks) / float64(len(calc.Known(h.episode.late[h.from:h.to]))),
	}
	// Without them, the job would wait for the next latest. With even work it would wait for none.
	next := 0.0
	for _, m := range all {
		if slices.Contains(last, m) {
			d.Last = append(d.Last, Suspect{m.Unit, h.causes(m.Unit)})
		} else if design == NotByDesign && m.Node != last[0].Node {
			next = max(next, m.late-2*m.noise)
		}
	}
	var lost float64
	lost, d.Bound = h.lostShare(last[0], next)
	d.LostSeconds = lost * h.seconds(h.from, h.to)
	if h.bound() == AtLeast {
		d.Late = max(d.Late, lost)
	}
	d.WorksMoreSlowly = h.worksMoreSlowly(unitOf(last))
	if design == Moves {
		d.Began, d.blocks = false, h.blocksOf(h.episodes)
		d.LostSeconds = lost * h.seconds(0, len(h.blocks)) * float64(len(d.blocks)) / float64(len(h.blocks))
	}
	d.Period = metric.Period{From: d.blocks[0].From, To: d.blocks[len(d.blocks)-1].To}
	if h.beat.isCertain {
		d.StepSeconds = h.tick.Seconds() * median(calc.Values(d.blocks, block.stepTicks))
	}
	return d
}

// lostShare returns that of the episode's time which a unit cost the job, given the lateness of the next.
func (h *hearing) lostShare(m unitMean, next float64) (float64, Bound) {
	lost, bound := max(m.late-next, 0), h.bound()
	if bound == About {
		return lost, bound
	}
	// By how much the job slowed is the loss itself, unless it has changed in other ways too.
	const mostUnseen = 4
	if slowdown := h.slowdown(); h.began() && slowdown >= lost/2 && slowdown <= mostUnseen*m.late {
		return slowdown, About
	}
	if bound == AtMost {
		return lost, bound
	}
	// A stall or a narrow link is measured in full.
	whole, _ := h.lateByOthers(m.Unit, func(t *testimony) bool { return t.sign.isDirect() || t.sign == Stalls || t.sign == FillsItsLink })
	if whole > 1.2*m.late && whole < alone {
		return whole - next, About
	}
	return lost, bound
}

func (b block) stepTicks() float64 {
	if math.IsNaN(b.timed) {
		return b.step
	}
	return b.timed
}

// blocksOf returns those that lie in any of the episodes.
func (j *judge) blocksOf(episodes []episode) []block {
	var blocks []block
	for b := range j.blocks {
		if slices.ContainsFunc(episodes, func(e episode) bool { return e.from <= b && b < e.to }) {
			blocks = append(blocks, j.blocks[b])
		}
	}
	return blocks
}
