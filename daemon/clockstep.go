package daemon

import (
	"cmp"
	"slices"
	"time"

	"strobe/daemon/internal/tick"
	"strobe/internal/disk"
	"strobe/metric"
)

const clockStateName = "clock.json"

// clockState lets a daemon find a step that came while none was running.
type clockState struct {
	// Boot identifies a boot of the node, and Booted is tick.Booted within it.
	Boot   string `json:"boot"`
	Booted int64  `json:"booted_us"`
}

// restoreClock begins to watch for steps, from where the last daemon of this boot left off.
// It reports whether any daemon has run here before.
func (s *scheduler) restoreClock() (restarted bool) {
	var saved clockState
	if s.state != nil && s.boot != "" && disk.ReadState(s.state, clockStateName, &saved) == nil && saved.Boot == s.boot {
		s.booted.Store(saved.Booted)
		return true
	}
	s.booted.Store(int64(tick.Booted(s.clock)))
	s.saveClock()
	return saved.Boot != ""
}

// saveClock writes in the background, so that a slow disk holds up no tick.
func (s *scheduler) saveClock() {
	if s.state == nil {
		return
	}
	s.workers.Go(func() {
		s.savingClock.Lock()
		defer s.savingClock.Unlock()
		// The job tracker reports a state_dir that cannot be written.
		_ = disk.ReplaceJSON(s.state, clockStateName, clockState{s.boot, s.booted.Load()})
	})
}

// unseenStep returns how far the clock has been stepped since the scheduler last followed it. Any goroutine may call it.
func (s *scheduler) unseenStep() time.Duration {
	return tick.StepSince(s.source, metric.Time(s.booted.Load()))
}

// followStep moves all that the scheduler keeps by the wall clock, and records which ticks a step has cost.
func (s *scheduler) followStep(step time.Duration, now metric.Time) {
	s.log.Warn("the clock was stepped; a gap record says which ticks that costs", "by", step.Round(time.Millisecond), "to", now)
	// What was read before the step goes in a batch of its own.
	s.batches.restart(now)
	fastest := s.fastest()
	for _, e := range s.entries {
		e.runner.followStep(step)
		e.blockedSince = 0
		if lost := e.schedule.FollowStep(step, now); e == fastest {
			s.recordGap(lost)
		}
	}
	if s.recording.schedule != nil {
		s.recording.schedule.FollowStep(step, now)
	}
	s.booted.Store(int64(tick.Booted(s.clock)))
	s.saveClock()
	s.workers.Go(func() {
		s.jobs.FollowClock() // it may wait for the disk
		s.sink.Flush()
	})
	if s.windowBegan != 0 {
		s.windowBegan = s.windowBegan.Add(step)
	}
	s.reconcileAt = now
}

// fastest returns the entry whose ticks stand for the node's in gap records, or nil if there is none.
func (s *scheduler) fastest() *entry {
	if len(s.entries) == 0 {
		return nil
	}
	return slices.MinFunc(s.entries, func(a, b *entry) int { return cmp.Compare(a.effective.ReadInterval, b.effective.ReadInterval) })
}

func (s *scheduler) recordGap(lost metric.Period) {
	// This fails only once the sender is closed, and then no more rows are expected either.
	_ = s.sink.SendGap(metric.Gap{From: lost.From, To: lost.To, Reason: metric.GapClockStep})
}
