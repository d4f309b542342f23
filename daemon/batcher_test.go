package daemon

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"strobe/metric"
	"strobe/samplers"
)

func TestWhenInTheSecondRowsLeave(t *testing.T) {
	taking := func(d time.Duration) func(uint64, *metric.Table) error {
		return func(n uint64, t *metric.Table) error {
			time.Sleep(d)
			return count(n, t)
		}
	}
	for name, c := range map[string]struct {
		inStep bool
		// apart is how long a source takes that is read apart, if there is one.
		apart, want time.Duration
	}{
		"out of step":                  {want: sendPhase("n1").Truncate(time.Microsecond)},
		"with the tick":                {inStep: true},
		"after a source that is apart": {inStep: true, apart: time.Millisecond, want: inStepPhase},
		"without a slow source":        {inStep: true, apart: 300 * time.Millisecond, want: inStepPhase},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				plans := []samplers.Plan{plan("a", time.Second, true, count)}
				if c.apart > 0 {
					plans = append(plans, plan("b", time.Second, false, taking(c.apart)))
				}
				r := startRig(t, plans...)
				r.inStepNow.Store(c.inStep)
				r.runFor(10*time.Second + 990*time.Millisecond)
				var want []time.Duration
				for second := range 10 {
					want = append(want, time.Duration(second+1)*time.Second+c.want)
				}
				if !slices.Equal(r.flushes, want) {
					t.Errorf("batches left at %v, want %v", r.flushes, want)
				}
			})
		})
	}
}

func TestNodesOutOfStepFillTheSecond(t *testing.T) {
	var slots [10]int
	for i := range 1000 {
		slots[sendPhase(fmt.Sprintf("n%04d", i))/(100*time.Millisecond)]++
	}
	if slices.Min(slots[:]) < 60 || slices.Max(slots[:]) > 140 {
		t.Errorf("nodes in each tenth of a second: %v", slots)
	}
}
