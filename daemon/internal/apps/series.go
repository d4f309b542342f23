package apps

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"strobe/client/shm"
	"strobe/metric"
	"strobe/metric/appset"
)

const (
	// idleLife is how long a series that nothing writes is kept, so that a later process can go on counting.
	idleLife = time.Hour
	// joblessClaim is how long an idle series of no job keeps others from its name.
	joblessClaim = time.Minute
)

// owner is who a series belongs to, as the kernel says.
type owner struct {
	uid uint32
	job string
}

type key struct {
	owner
	instance string
}

// series is the sum of what one owner's processes publish under one instance.
type series struct {
	key
	// name is the instance of its rows, which is unique on the node.
	name    string
	user    metric.Value
	quota   *quota
	kind    shm.Kind
	readers int

	value               metric.Value
	count               float64
	calls, nanos, bytes uint64
	// activeAt is the last reading that found a call under way.
	activeAt int64
	// heldByScript says that a scriptPhase keeps it going.
	heldByScript bool

	// needsZeroRow series send a row of zeros first, since a rate needs two readings.
	needsZeroRow bool
	// resuming series have been counting under an earlier daemon, and have no row from this one.
	resuming bool
	// sentAt is when the last row with true totals was made, and sentNanos its duration.
	sentAt    int64
	sentNanos uint64
}

// find returns a client's series, which it makes or reactivates if need be.
func (s *Server) find(c *client, kind shm.Kind, instance string, resumed bool, now int64) (*series, error) {
	name, tags, err := appset.ParseStrict(instance)
	if err != nil {
		return nil, err
	}
	if (name == appset.Phase) != (kind == shm.Phase) || kind == shm.Phase && tags[appset.PhaseTag] == "" {
		return nil, errors.New("the name phase is kept for phases, which have the tag name")
	}
	k := key{c.owner, appset.Instance(name, tags)}
	if x := s.byKey[k]; x != nil {
		switch _, idle := c.quota.idle[x]; {
		case !idle && x.kind != kind:
			return nil, errors.New("it is being published as another kind of metric")
		case !idle:
			return x, nil
		case x.kind == kind:
			delete(c.quota.idle, x)
			s.active = append(s.active, x)
			return x, nil
		}
		s.forget(x)
	}

	x := &series{key: k, name: k.instance, user: metric.TextValue(c.user), quota: c.quota, kind: kind}
	x.needsZeroRow, x.resuming = !resumed && kind != shm.Gauge, resumed
	if holder := s.byName[x.name]; holder != nil && s.expired(holder, now, joblessClaim) {
		s.forget(holder)
	} else if holder != nil {
		// Clients cannot write this tag, so the name is free.
		tags[appset.OwnerTag] = c.tag()
		x.name = appset.Instance(name, tags)
	}
	if err := s.charge(x); err != nil {
		return nil, err
	}
	s.byKey[k], s.byName[x.name], s.active = x, x, append(s.active, x)
	return x, nil
}

func (o owner) tag() string {
	if o.job == "" {
		return strconv.FormatUint(uint64(o.uid), 10)
	}
	return fmt.Sprintf("%d/%s", o.uid, url.QueryEscape(o.job))
}

// expired reports whether a series is idle, and either its job has ended or it
// has had no row for some time.
func (s *Server) expired(x *series, now int64, withoutJob time.Duration) bool {
	if _, idle := x.quota.idle[x]; !idle {
		return false
	}
	if x.job == "" {
		return now-x.sentAt > int64(withoutJob)
	}
	return !s.options.Running(x.job) || now-x.sentAt > int64(idleLife)
}

func (x *series) textBytes() int { return len(x.name) + len(x.job) + len(x.user.String()) }

// charge charges a new series to its user, whose idle ones make room if there is none.
func (s *Server) charge(x *series) error {
	err := s.take(x.quota, seriesCount, 1)
	if err == nil {
		if err = s.take(x.quota, textBytes, x.textBytes()); err != nil {
			s.release(x.quota, seriesCount, 1)
		}
	}
	if err == nil || len(x.quota.idle) == 0 {
		return err
	}
	for idle := range x.quota.idle {
		s.forget(idle)
	}
	return s.charge(x)
}

// forget removes an idle series.
func (s *Server) forget(x *series) {
	delete(s.byKey, x.key)
	delete(s.byName, x.name)
	delete(x.quota.idle, x)
	s.release(x.quota, seriesCount, 1)
	s.release(x.quota, textBytes, x.textBytes())
}

// sweep frees what nobody is likely to come back for.
func (s *Server) sweep(now int64) {
	if now < s.nextSweep {
		return
	}
	s.nextSweep = now + int64(10*time.Second)
	for uid, a := range s.quotas {
		for x := range a.idle {
			if s.expired(x, now, idleLife) {
				s.forget(x)
			}
		}
		if a.held == [resources]int{} && a.paidUntil < now {
			delete(s.quotas, uid)
		}
	}
}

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
