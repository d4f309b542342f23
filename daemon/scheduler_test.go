package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers"
)

// steppedClock is synctest's clock, which a test can also step.
type steppedClock struct {
	ctx     context.Context
	offset  atomic.Int64
	stepped chan struct{}
}

func (c *steppedClock) Now() metric.Time {
	return metric.TimeOf(time.Now().Add(time.Duration(c.offset.Load())))
}

func (*steppedClock) Uptime() time.Duration { return time.Duration(time.Now().UnixNano()) }

func (c *steppedClock) WaitUntil(t metric.Time) error {
	select {
	case <-time.After(t.Sub(c.Now())):
	case <-c.stepped:
	case <-c.ctx.Done():
	}
	return c.ctx.Err()
}

func (c *steppedClock) step(d time.Duration) {
	c.offset.Add(int64(d))
	c.stepped <- struct{}{}
}

// rig runs a Daemon in simulated time, and is its sink.
type rig struct {
	*Daemon
	clock steppedClock
	log   testenv.Log
	start metric.Time
	stop  func()
	// inStepNow is what the aggregator says.
	inStepNow atomic.Bool

	mu sync.Mutex
	// rows has "milliseconds:value" for each row of each set, with any instance and job after it, and "!" for a step.
	rows      map[string][]string
	unflushed int
	flushes   []time.Duration
}

func startRig(t *testing.T, plans ...samplers.Plan) *rig {
	return startRigOn(t, Node{Name: "n1"}, plans...)
}

func startRigOn(t *testing.T, node Node, plans ...samplers.Plan) *rig {
	ctx, cancel := context.WithCancel(t.Context())
	r := &rig{clock: steppedClock{ctx: ctx, stepped: make(chan struct{})}, rows: map[string][]string{}}
	r.start, r.Daemon = r.clock.Now(), New(node, plans, r, r.log.Logger())
	r.inStep = r.inStepNow.Load
	r.settings.setWake(func() {
		select {
		case r.clock.stepped <- struct{}{}:
		default:
		}
	})
	done := make(chan error)
	go func() { done <- r.schedule(&r.clock) }()
	r.stop = func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	}
	time.Sleep(time.Millisecond) // so that the test's own sleeps end between ticks
	return r
}

func (r *rig) Send(t *metric.Table) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range t.Rows {
		text := fmt.Sprintf("%d:%s%s%s", t.Time.Sub(r.start).Milliseconds(), row.Get(0, metric.Uint), row.Instance, row.Job)
		if t.Offset == metric.StepOffset {
			text += "!"
		}
		r.rows[t.Schema.Set] = append(r.rows[t.Schema.Set], text)
	}
	r.unflushed++
	return nil
}

func (*rig) SendSpan(metric.Span) error { return nil }

func (r *rig) SendGap(gap metric.Gap) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows[metric.GapSet] = append(r.rows[metric.GapSet], fmt.Sprintf("%d-%d", gap.From.Sub(r.start).Milliseconds(), gap.To.Sub(r.start).Milliseconds()))
	return nil
}

func (r *rig) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unflushed, r.flushes = 0, append(r.flushes, r.clock.Now().Sub(r.start))
}

func (r *rig) runFor(d time.Duration) {
	time.Sleep(d)
	r.stop()
}

func (r *rig) expect(t *testing.T, set, want string, logLines int) {
	t.Helper()
	if got := strings.Join(r.rows[set], " "); got != want || r.log.Count("\n") != logLines {
		t.Errorf("got  %s\nwant %s\nand %d lines of log, not:\n%s", got, want, logLines, r.log.String())
	}
}

// scripted is a sampler whose n-th read, from 1, is up to a function.
type scripted struct {
	schema *metric.Schema
	reads  uint64
	read   func(n uint64, t *metric.Table) error
}

func (s *scripted) Sample(t *metric.Table) error {
	s.reads++
	t.Reset(s.schema)
	return s.read(s.reads, t)
}

func (*scripted) Close() {}

func count(n uint64, t *metric.Table) error {
	t.Add("").SetUint(0, n)
	return nil
}

func plan(name string, interval time.Duration, quick bool, read func(uint64, *metric.Table) error) samplers.Plan {
	sampler := &scripted{schema: &metric.Schema{Set: name, Metrics: []metric.Metric{{Name: "n", Kind: metric.Gauge}}}, read: read}
	return samplers.Plan{
		Name: name, Enabled: true, Interval: interval, ReadInterval: interval, Quick: quick,
		Open: func() (samplers.Sampler, error) { return sampler, nil },
	}
}

// bothWays runs a test with a sampler on the tick's goroutine, and on its own.
func bothWays(t *testing.T, test func(t *testing.T, quick bool)) {
	for _, quick := range []bool{true, false} {
		t.Run(fmt.Sprint("quick=", quick), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, quick) }) })
	}
}

func TestEachSamplerKeepsItsInterval(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		off := plan("off", time.Second, quick, count)
		off.Enabled = false
		r := startRig(t, plan("a", 100*time.Millisecond, quick, count), plan("b", 5*time.Second, quick, count), plan("c", 300*time.Second, quick, count), off)
		r.runFor(10 * time.Minute)
		r.expect(t, "c", "300000:1 600000:2", 0)
		if len(r.rows["a"]) != 6000 || len(r.rows["b"]) != 120 || len(r.rows["off"]) != 0 {
			t.Errorf("%d, %d and %d rows", len(r.rows["a"]), len(r.rows["b"]), len(r.rows["off"]))
		}
		for i := 1; i < len(r.flushes); i++ {
			if r.flushes[i]-r.flushes[i-1] != time.Second && i > 1 {
				t.Fatalf("batches left at %v", r.flushes[:i+1])
			}
		}
	})
}

func TestFailedTickIsNullWithOneLogLine(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errors.New("no") }, "panic": func() error { panic("no") }} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, quick bool) {
				r := startRig(t, plan("a", time.Second, quick, func(n uint64, table *metric.Table) error {
					if n == 3 {
						return fail()
					}
					return count(n, table)
				}))
				r.runFor(4 * time.Second)
				r.expect(t, "a", "1000:1 2000:2 3000: 4000:4", 1)
			})
		})
	}
}

func TestLongFailureIsLoggedAtEachEndAndCounted(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		r := startRig(t, plan("a", time.Second, quick, func(n uint64, table *metric.Table) error {
			table.Add("x").SetUint(0, n)
			if n < 4 {
				return fmt.Errorf("part %d is missing", n)
			}
			return nil
		}))
		r.runFor(5 * time.Second)
		r.expect(t, "a", "1000:1x 2000:2x 3000:3x 4000:4x 5000:5x", 2)
		if r.log.Count("failed_reads=3") != 1 {
			t.Error(r.log.String())
		}
	})
}

func TestHungSourceCostsOnlyItsOwnValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		forever := make(chan struct{})
		defer close(forever)
		neverOpens := plan("c", time.Second, false, count)
		neverOpens.Open = func() (samplers.Sampler, error) {
			<-forever
			return nil, errors.New("too late")
		}
		r := startRig(t, neverOpens, plan("a", time.Second, false, func(n uint64, table *metric.Table) error {
			if n == 2 {
				time.Sleep(3500 * time.Millisecond)
			}
			return count(n, table)
		}), plan("b", time.Second, true, count))
		r.runFor(7 * time.Second)
		r.expect(t, "a", "1000:1 2000: 4000: 5000: 6000:3 7000:4", 3)
		r.expect(t, "b", "1000:1 2000:2 3000:3 4000:4 5000:5 6000:6 7000:7", 3)
	})
}

func TestSlowReadLeavesWithoutWaitingForTheNextTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, plan("a", time.Hour, false, func(n uint64, table *metric.Table) error {
			time.Sleep(10 * time.Second)
			return count(n, table)
		}))
		r.runFor(time.Hour + 30*time.Minute)
		r.expect(t, "a", "3600000:1", 0)
		if r.unflushed > 0 || len(r.flushes) > 12 {
			t.Errorf("%d tables wait after flushes at %v", r.unflushed, r.flushes)
		}
	})
}

func TestSourceThatAppearsIsPickedUp(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		late, appears := plan("a", time.Second, quick, count), time.Now().Add(15*time.Second)
		open := late.Open
		late.Open = func() (samplers.Sampler, error) {
			if time.Now().Before(appears) {
				return nil, samplers.ErrAbsent
			}
			return open()
		}
		r := startRig(t, late)
		r.runFor(22 * time.Second)
		r.expect(t, "a", "21000:1 22000:2", 1)
	})
}

func TestSourceIsNotLookedForWhileItsDriverIsLacking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late, appears := plan("a", time.Second, false, count), time.Now().Add(35*time.Second)
		late.Lacking = func() bool { return time.Now().Before(appears) }
		open, tries := late.Open, 0
		late.Open = func() (samplers.Sampler, error) {
			tries++
			if late.Lacking() {
				return nil, samplers.ErrAbsent
			}
			return open()
		}
		r := startRig(t, late)
		r.runFor(42 * time.Second)
		r.expect(t, "a", "41000:1 42000:2", 1)
		if tries != 2 {
			t.Errorf("it was opened %d times, and not only at the start and once it was there", tries)
		}
	})
}

func TestInstancesComeAndGo(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		r := startRig(t, plan("a", time.Second, quick, func(n uint64, table *metric.Table) error {
			for _, instance := range []string{1: "xy", 2: "xxz", 3: "", 4: ""}[n] {
				table.Add(string(instance)).SetUint(0, n)
			}
			return map[uint64]error{4: errors.New("no")}[n]
		}))
		r.runFor(4 * time.Second)
		r.expect(t, "a", "1000:1x 1000:1y 2000:2x 2000:2z", 1)
	})
}

func TestClockSteps(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		r := startRig(t, plan("a", time.Second, quick, count))
		time.Sleep(2 * time.Second)
		r.clock.step(-1500 * time.Millisecond)
		time.Sleep(3500 * time.Millisecond)
		r.clock.step(time.Hour)
		time.Sleep(time.Second)
		r.clock.step(-time.Hour)
		r.runFor(2500 * time.Millisecond)
		r.expect(t, "a", "1000:1 2000:2 0:3! 3000:4! 4000:5 3604000:6! 3605000:7 5000:8! 6000:9 7000:10", 3)
		r.expect(t, metric.GapSet, "0-0 1000-3000 5000-3604000 5000-5000", 3)
		if last := r.flushes[len(r.flushes)-1]; last < 6*time.Second || last > 8*time.Second {
			t.Errorf("batches left at %v", r.flushes)
		}
	})
}

func TestExtraReadsAndUnchangedRowsAreNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wraps := plan("wraps", time.Minute, false, count)
		wraps.ReadInterval = 20 * time.Second
		inventory := plan("inventory", time.Minute, false, func(n uint64, table *metric.Table) error { return count(n/3, table) })
		inventory.OnChange = true
		r := startRig(t, wraps, inventory)
		r.runFor(3 * time.Minute)
		r.expect(t, "wraps", "60000:3 120000:6 180000:9", 0)
		r.expect(t, "inventory", "20000:0 120000:1", 0)
	})
}

func TestRowsCarryTheirOneJob(t *testing.T) {
	bothWays(t, func(t *testing.T, quick bool) {
		r := startRig(t, plan("a", time.Second, quick, count))
		for _, event := range []string{"+A", "+B", "-A", "-B"} {
			do := map[byte]func(metric.Span) error{'+': r.StartJob, '-': r.EndJob}[event[0]]
			if err := do(metric.Span{Job: event[1:]}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Second)
		}
		r.stop()
		r.expect(t, "a", "1000:1A 2000:2 3000:3B 4000:4", 0)
	})
}
