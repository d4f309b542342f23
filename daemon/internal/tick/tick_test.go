package tick

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

const second metric.Time = 1e6

func TestNoTickIsGivenTwiceOrEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := 1000 * second
		s, given := NewSchedule(time.Second, now), map[metric.Time]bool{}
		for range 300 {
			if rapid.Bool().Draw(t, "on time") {
				now = s.Next()
			} else {
				now = max(0, now+metric.Time(rapid.Int64Range(-50e6, 50e6).Draw(t, "step")))
			}
			awaited := s.Next()
			tick, due := s.Advance(now)
			switch {
			case now == awaited && !due:
				t.Fatalf("tick %d was awaited and not given", awaited)
			case due && (given[tick] || tick%second != 0 || tick > now || now-tick >= second):
				t.Fatalf("at %d got tick %d; given before: %v", now, tick, given[tick])
			case s.Next() <= now:
				t.Fatalf("at %d the next tick is %d", now, s.Next())
			}
			given[tick] = given[tick] || due
		}
	})
}

func TestClockThatWasAheadCostsOnlyTheTicksTaken(t *testing.T) {
	s := NewSchedule(time.Second, 0)
	count := func(from, to, step metric.Time) (ticks int) {
		for now := from; now < to; now += step {
			if _, due := s.Advance(now); due {
				ticks++
			}
		}
		return ticks
	}
	count(0, 300*second, 3*second) // more holes than are remembered
	count(3900*second, 3960*second, second)
	if ticks := count(360*second+1, 4000*second, second); ticks != 4000-361-60 {
		t.Errorf("%d ticks after the step back", ticks)
	}
}

func TestClockWaitsAndCloses(t *testing.T) {
	clock, err := NewClock()
	if err != nil {
		t.Fatal(err)
	}
	for _, ahead := range []time.Duration{5 * time.Millisecond, -time.Hour, 0, time.Millisecond} {
		deadline := clock.Now().Add(ahead)
		if err := clock.WaitUntil(deadline); err != nil || clock.Now() < deadline {
			t.Errorf("%s ahead: woke at %d for %d, %v", ahead, clock.Now(), deadline, err)
		}
	}
	if allocs := testing.AllocsPerRun(10, func() { _ = clock.WaitUntil(clock.Now() + 100) }); allocs > 0 {
		t.Errorf("a wait allocates %v times", allocs)
	}
	time.AfterFunc(time.Millisecond, func() { clock.Close() })
	if err := clock.WaitUntil(clock.Now().Add(time.Hour)); err == nil {
		t.Error("a closed clock waited")
	}
}
