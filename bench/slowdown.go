package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
)

// condition is one sampler running while all others are stopped. The aggregators always run.
type condition struct {
	sampler *harness.Process // nil for none
	seconds []float64
}

// slowdown times the same work under each condition in every round, in a random order.
func (b *bench) slowdown() {
	program := b.compile("barrier")
	const trialSteps = 2000
	trial := timeBarrier(program, trialSteps)
	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()

	intervals, alone := []time.Duration{time.Second, 100 * time.Millisecond}, &condition{}
	all, ours, theirs := []*condition{alone}, make([]condition, len(intervals)), make([]condition, len(intervals))
	var peers []*ldms
	for i, interval := range intervals {
		ours[i].sampler = startBasicNode(c, fmt.Sprint("node", i), "/", interval, c.Address)
		all = append(all, &ours[i])
		if b.ldmsd != "" {
			peer := b.startLDMS(1, interval, 0, interval/2)
			defer peer.Remove()
			theirs[i].sampler, all, peers = peer.samplers[0], append(all, &theirs[i]), append(peers, peer)
		}
	}
	time.Sleep(warmUp)
	for range b.rounds {
		for _, i := range rand.Perm(len(all)) {
			all[i].measure(all, program, int(trialSteps/trial))
		}
	}
	for _, peer := range peers {
		peer.stored()
	}

	for i, interval := range intervals {
		readNode(c, fmt.Sprint("node", i))
		r := row{what: fmt.Sprintf("Slowdown of a program with barriers, at %s", interval), goal: "≤ ldmsd", verdict: noPeer}
		r.result = percentOver(&ours[i], alone).String()
		if b.ldmsd != "" {
			excess := percentOver(&ours[i], &theirs[i])
			r.peer, r.spread = "ldmsd "+percentOver(&theirs[i], alone).String(), excess.String()+" over ldmsd"
			r.verdict = harness.Verdict(excess.mean < 0)
			if math.Abs(excess.mean) <= excess.margin {
				r.verdict = "within noise"
			}
		}
		b.add(r)
	}
}

func (c *condition) measure(all []*condition, program string, steps int) {
	for _, other := range all {
		if other.sampler != nil {
			other.sampler.SetRunning(other == c)
		}
	}
	time.Sleep(100 * time.Millisecond) // for the sampler to catch up
	c.seconds = append(c.seconds, timeBarrier(program, steps))
}

func timeBarrier(program string, steps int) (seconds float64) {
	text := harness.Output(exec.Command(program, strconv.Itoa(steps)))
	return harness.Must(strconv.ParseFloat(strings.TrimSpace(text), 64))
}

// estimate is a mean in percent, and half of its 95% confidence interval.
type estimate struct{ mean, margin float64 }

func (e estimate) String() string { return fmt.Sprintf("%+.2f ± %.2f%%", e.mean, e.margin) }

// percentOver pairs the times of each round.
func percentOver(c, base *condition) estimate {
	excess := make([]float64, len(c.seconds))
	for i := range excess {
		excess[i] = 100 * (c.seconds[i]/base.seconds[i] - 1)
	}
	mean, margin := harness.MeanWithMargin(excess)
	return estimate{mean, margin}
}
