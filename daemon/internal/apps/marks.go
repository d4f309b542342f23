package apps

import (
	"errors"
	"time"

	"strobe/client/shm"
	"strobe/metric/appset"
)

// joblessMark is how long a phase lasts that neither a script nor the end of a job ends.
const joblessMark = 24 * time.Hour

// mark is a phase that a script has entered, with no process to keep it.
type mark struct {
	series         *series
	began, counted int64
}

// mark ends the phase that the owner has marked with the same other tags, and
// enters the one that instance names, if any.
func (s *Server) mark(c *client, instance string, now int64) error {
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
	s.endMark(scope, now)
	if !enters {
		return nil
	}
	x, err := s.find(c, shm.Phase, instance, false, now)
	if err == nil {
		x.marked, s.marks[scope] = true, &mark{series: x, began: now, counted: now}
	}
	return err
}

func (s *Server) endMark(scope key, now int64) {
	if m := s.marks[scope]; m != nil {
		m.count(now)
		m.series.calls++
		m.series.marked = false
		delete(s.marks, scope)
	}
}

func (m *mark) count(now int64) {
	m.series.nanos += uint64(now - m.counted)
	m.counted = now
}

func (s *Server) advanceMarks(now int64) {
	for scope, m := range s.marks {
		if scope.job == "" && now-m.began < int64(joblessMark) || scope.job != "" && s.options.Running(scope.job) {
			m.count(now)
		} else {
			s.endMark(scope, now)
		}
	}
}
