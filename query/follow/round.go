package follow

import (
	"context"
	"maps"
	"slices"
	"time"

	"strobe/metric"
	"strobe/query"
)

const (
	// recent is how far before the newest tick most rounds begin to read.
	recent = 5 * time.Second
	// lateness is how long a row is still looked for, once later ones have come.
	lateness = 2 * time.Minute
	// skew is how far behind the others a node may be when all fall silent.
	skew = 30 * time.Second
	// A sweep reads all of that time. It comes this often, unless it is costly.
	sweepEvery  = 5 * time.Second
	sweepFactor = 50

	// lastRows is how long after a job's end its last rows may be stored.
	lastRows = 2 * time.Second
	// lastWindow is how long after a window's end its row may be, and
	// longestWindow the most of a window that is waited for.
	lastWindow    = 10 * time.Second
	longestWindow = time.Minute

	maxSeries = 250_000
)

// errTooWide is the error of a watch that would have to remember too much.
var errTooWide = query.Refuse(query.ErrTooLarge, "a watch can follow at most %d series; ask for fewer nodes or instances", maxSeries)

// follower is the state of a watch between its rounds.
type follower struct {
	q     query.RowQuery
	emit  func(query.Update) error
	now   func() time.Time
	marks Marks

	// floor is the earliest tick that is still looked for. It follows newest at a
	// distance in the server's own time, so that after an outage it waits for every
	// node's backlog: at raiseAt it becomes nextFloor.
	floor, nextFloor, newest metric.Time
	raiseAt, sweepAt         time.Time
	// window is that of a reduction, once a row has shown it.
	window time.Duration

	endSeen         time.Time
	begun, finished bool
}

func newFollower(q query.RowQuery, emit func(query.Update) error, now func() time.Time) *follower {
	return &follower{q: q, emit: emit, now: now, marks: Marks{}, floor: q.From, nextFloor: q.From}
}

func (f *follower) round(ctx context.Context, s query.Service) error {
	began := f.now()
	if f.q.Job != "" {
		job, err := s.Job(ctx, f.q.Job)
		if err != nil {
			return err
		}
		// The ID may be given to another run meanwhile.
		f.q.Job, f.finished = job.Reference(), f.isOver(&job, began)
	}
	from, sweeps := max(f.floor, f.newest.Add(-recent)), f.finished || !began.Before(f.sweepAt)
	if sweeps {
		from = f.floor
	}
	for nodes := f.q.Nodes; ; {
		behind, err := f.read(ctx, s, nodes, from)
		if err != nil {
			return err
		}
		if len(behind) == 0 {
			break
		}
		nodes, from = slices.Collect(maps.Keys(behind)), slices.Min(slices.Collect(maps.Values(behind)))
	}
	if err := f.begin(); err != nil {
		return err
	}
	if sweeps {
		f.swept(began)
	}
	return f.emit(query.Update{Resume: f.floor})
}

func (f *follower) swept(began time.Time) {
	now := f.now()
	f.sweepAt = now.Add(min(max(sweepEvery, sweepFactor*now.Sub(began)), lateness))
	if began.Before(f.raiseAt) {
		return
	}
	if f.nextFloor > f.floor {
		f.floor, f.q.Margin = f.nextFloor, 0
		f.marks.Forget(f.floor)
	}
	f.nextFloor, f.raiseAt = f.newest.Add(-skew), now.Add(lateness)
}

// begin is put off until a scan has been allowed, so that a refusal comes first.
func (f *follower) begin() error {
	if f.begun {
		return nil
	}
	f.begun = true
	return f.emit(query.Update{Resume: f.floor})
}

// read gives the new rows from a time on. It holds back a node that may have
// new rows before then too, and returns the time from which to read each such.
func (f *follower) read(ctx context.Context, source query.Service, nodes []string, from metric.Time) (behind map[string]metric.Time, _ error) {
	q := f.q
	q.Nodes, q.From = nodes, from
	if from > f.floor {
		q.Margin = 0
	}
	behind = map[string]metric.Time{}
	for s, err := range source.Scan(ctx, q) {
		if err != nil {
			return nil, err
		}
		if s.Schema.Reduces.Set != "" {
			f.window = s.Interval
		}
		earliest := from.Add(-time.Duration(q.Margin) * s.Interval)
		s = f.marks.Fresh(s.Keep(func(i int) bool {
			mark := f.marks[KeyOf(s, i)]
			if s.Times[i] < earliest || s.Times[i] <= mark {
				return false
			}
			earlier, held := behind[s.Node]
			if next := max(mark+1, f.floor); next < from && (!held || next < earlier) {
				behind[s.Node], held = next, true
			}
			return !held
		}))
		if s.Len() == 0 {
			continue
		}
		// A tick from the future does not count, or one wrong clock would hide all other nodes.
		f.newest = max(f.newest, min(s.Times[s.Len()-1], metric.TimeOf(f.now())))
		if len(f.marks) > maxSeries {
			return nil, errTooWide
		}
		if err = f.begin(); err == nil {
			err = f.emit(query.Update{Series: s})
		}
		if err != nil {
			return nil, err
		}
	}
	return behind, nil
}

// isOver reports whether no more of a job's rows are to be expected.
func (f *follower) isOver(job *metric.Job, now time.Time) bool {
	if job.Running {
		f.endSeen = time.Time{}
		return false
	}
	if f.endSeen.IsZero() {
		f.endSeen = now
	}
	ago := metric.TimeOf(now).Sub(job.End)
	if ago > longestWindow+lastWindow {
		return true
	}
	if f.window > 0 && f.newest < job.End {
		if rest := (job.End - 1).Truncate(f.window).Add(f.window).Sub(job.End); rest <= longestWindow && ago < rest+lastWindow {
			return false
		}
	}
	return now.Sub(f.endSeen) >= lastRows
}
