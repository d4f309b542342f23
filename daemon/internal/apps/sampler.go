package apps

import (
	"time"

	"strobe/client/shm"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/samplers"
)

// Open returns the sampler of the set app. Closing it leaves clients and totals as they are.
func (s *Server) Open() (samplers.Sampler, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samplers++
	return sampler{s}, nil
}

type sampler struct{ *Server }

func (s sampler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samplers--
	s.unsampledSince = s.now()
}

// read empties the table, collects what clients have published, and has fill make the rows of that.
func (s sampler) read(t *metric.Table, fill func(now int64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.Reset(appset.Schema)
	if len(s.quotas) > 0 {
		fill(s.collectAll())
	}
}

func (s sampler) Sample(t *metric.Table) error {
	s.read(t, func(now int64) {
		s.addRows(t, now)
		s.sweep(now)
	})
	return nil
}

// Peek is Sample for the flight recorder. It has only the series that have had their first row.
func (s sampler) Peek(t *metric.Table) error {
	s.read(t, func(now int64) {
		for _, x := range s.active {
			if !x.needsZeroRow {
				unsent := *x // addRow notes what has been sent
				unsent.addRow(t, now)
			}
		}
	})
	return nil
}

// Excess names a limit that a user has met in the last minute, or returns "".
func (s sampler) Excess() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal != "" && s.now()-s.lastRefused < int64(time.Minute) {
		return s.refusal
	}
	return ""
}

// LastSample takes a last reading, when there will be no more ticks. The series
// that have had no row yet get their zeros in first.
func (s *Server) LastSample(first, last *metric.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.collectAll()
	first.Reset(appset.Schema)
	for _, x := range s.active {
		if x.needsZeroRow {
			x.addRow(first, now)
		}
	}
	last.Reset(appset.Schema)
	s.addRows(last, now)
}

func (s *Server) collectAll() (now int64) {
	now = s.now()
	for _, g := range s.segments {
		s.collect(g, now)
	}
	s.advancePhases(now)
	return now
}

func (s *Server) addRows(t *metric.Table, now int64) {
	kept := s.active[:0]
	for _, x := range s.active {
		wasZero := x.needsZeroRow // its true values are then still to be sent
		x.addRow(t, now)
		if wasZero || x.readers > 0 || x.heldByScript {
			kept = append(kept, x)
		} else {
			x.quota.idle[x] = struct{}{}
		}
	}
	clear(s.active[len(kept):])
	s.active = kept
}

func (x *series) addRow(t *metric.Table, now int64) {
	row := t.Add(x.name)
	row.Job = x.job
	row.Set(appset.User, x.user)
	if x.kind == shm.Phase {
		x.limitPhase(now)
	}
	var count float64
	var calls, nanos, bytes uint64
	if !x.needsZeroRow {
		count, calls, nanos, bytes = x.count, x.calls, x.nanos, x.bytes
		x.sentAt, x.sentNanos = now, x.nanos
	}
	x.needsZeroRow, x.resuming = false, false

	row.Set(appset.Value, x.value)
	switch x.kind {
	case shm.Counter:
		row.Set(appset.Count, metric.FloatValue(count))
	case shm.Transfer:
		row.SetUint(appset.Bytes, bytes)
		fallthrough
	case shm.Timer, shm.Phase:
		row.SetUint(appset.Calls, calls)
		row.SetUint(appset.Duration, nanos)
	}
}

// limitPhase keeps several processes in one phase from being in it for longer than the time that has passed.
func (x *series) limitPhase(now int64) {
	if x.sentAt != 0 {
		x.nanos = min(x.nanos, x.sentNanos+uint64(now-x.sentAt))
	}
	x.value = metric.FloatValue(0)
	if x.heldByScript || x.activeAt == now {
		x.value = metric.FloatValue(1)
	}
}
