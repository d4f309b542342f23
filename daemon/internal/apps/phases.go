package apps

import (
	"errors"
	"time"

	"strobe/client/shm"
	"strobe/metric/appset"
)

// joblessPhaseLimit ends a phase outside any job, if no script does.
const joblessPhaseLimit = 24 * time.Hour

// scriptPhase is a phase that a script has entered, with no process to keep it.
type scriptPhase struct {
	series         *series
	began, counted int64
}

// changePhase ends the phase that the owner has marked with the same other tags, and
// enters the one that instance names, if any.
func (s *Server) changePhase(c *client, instance string, now int64) error {
	name, tags, err := appset.ParseStrict(instance)
	if err != nil {
		return err
	}
	if name != appset.Phase {
		return errors.New("a mark must have the name phase")
	}
	_, enters := tags[appset.PhaseTag]
	delete(tags, appset.PhaseTag)
	scope := key{c.owner, appset.Instance(name, tags)}
	s.endPhase(scope, now)
	if !enters {
		return nil
	}
	x, err := s.find(c, shm.Phase, instance, false, now)
	if err == nil {
		x.heldByScript = true
		s.phases[scope] = &scriptPhase{series: x, began: now, counted: now}
	}
	return err
}

func (s *Server) endPhase(scope key, now int64) {
	if m := s.phases[scope]; m != nil {
		m.count(now)
		m.series.calls++
		m.series.heldByScript = false
		delete(s.phases, scope)
	}
}

func (m *scriptPhase) count(now int64) {
	m.series.nanos += uint64(now - m.counted)
	m.counted = now
}

func (s *Server) advancePhases(now int64) {
	for scope, m := range s.phases {
		if scope.job == "" && now-m.began < int64(joblessPhaseLimit) || scope.job != "" && s.options.Running(scope.job) {
			m.count(now)
		} else {
			s.endPhase(scope, now)
		}
	}
}
