// Package scoring keeps a store's scores up to date: it scores each run that
// ends, and again whenever what it was scored from changes.
package scoring

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"strobe/internal/disk"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

const stateName = "state/scoring.json"

// Options is what Run needs.
type Options struct {
	Config score.Config
	// Dir is the store's directory, where the state is kept.
	Dir    disk.Dir
	Writer *store.Writer
	// UserName returns "" for a UID that it does not know.
	UserName func(ctx context.Context, uid string) string
	Log      *slog.Logger
	// settle is how long rows are given to arrive. All other waits follow it.
	settle time.Duration
}

// state is what survives a restart.
type state struct {
	Config string `json:"config"`
	// NodeNames is the digest of those that Position was reached with.
	NodeNames string `json:"node_names,omitempty"`
	// Position is how far the job index has been turned into tasks.
	Position int64 `json:"position"`
	// Tasks are keyed by a job's ID, or by a run's reference.
	Tasks map[string]task `json:"tasks"`
	Late  lateRows        `json:"late,omitempty"`
}

// task is to look at some runs.
type task struct {
	Job string `json:"job"`
	metric.Period
	Due metric.Time `json:"due"`
	// Again forces a new score, since late rows do not make a stored one look out of date.
	Again bool `json:"again,omitempty"`
	// Named means that the user's name has been looked up.
	Named    bool `json:"named,omitempty"`
	Failures int  `json:"failures,omitempty"`
}

type scorer struct {
	Options
	state   state
	changed bool
	// published means that the store has the configuration.
	published bool
	arrivals  *arrivals
	// recent is the last result of store.Reader.RecentJobs: the jobs that are not in the index yet.
	recent   map[string]uint64
	reviewed reviewedJobs
	// hasBacklog means that the last round left some of the tasks that were due.
	hasBacklog bool
	// cache outlasts a reader, so plan tells it of each job that changes.
	cache      *score.Cache
	cacheBegan time.Time
	logStart   int64
	// behind means that plan has not come to the end of the index.
	behind bool
	warned time.Time
}

// Run scores jobs on one CPU, until ctx ends.
func Run(ctx context.Context, o Options) {
	o.settle = cmp.Or(o.settle, 5*time.Second)
	s := &scorer{Options: o, arrivals: &arrivals{settle: o.settle, latest: map[string]metric.Time{}, late: lateRows{}}}
	o.Writer.OnRows(s.arrivals.observe)
	s.load()
	s.save()
	defer func() {
		s.takeLateRows(true)
		s.save()
	}()
	for saved := time.Now(); ; {
		busy, err := s.work(ctx)
		if err != nil && ctx.Err() == nil {
			s.warn("cannot keep scores up to date, and will try again", "error", err)
		}
		if time.Since(saved) >= 2*o.settle {
			s.save()
			saved = time.Now()
		}
		pause := o.settle / 5
		if busy && err == nil {
			pause /= 10
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
	}
}

func (s *scorer) load() {
	if err := disk.ReadState(s.Dir, stateName, &s.state); err != nil {
		s.Log.Warn("checking the scores of all jobs", "error", err)
		s.state = state{}
	}
	if config := storedscore.ConfigDigest(s.Config); s.state.Config != config {
		s.state.Config, s.state.Position = config, 0
	}
	if s.state.Tasks == nil {
		s.state.Tasks = map[string]task{}
	}
}

func (s *scorer) save() {
	if !s.published {
		err := storedscore.SaveConfig(s.Dir, s.Config)
		s.published = err == nil
		if err != nil {
			s.warn("cannot save [score] for commands that read the store", "error", err)
		}
	}
	if !s.changed {
		return
	}
	err := disk.ReplaceJSON(s.Dir, stateName, s.state)
	s.changed = err != nil
	if err != nil {
		s.warn("cannot save which jobs await their scores", "error", err)
	}
}

func (s *scorer) warn(message string, attrs ...any) {
	if time.Since(s.warned) >= time.Minute {
		s.warned = time.Now()
		s.Log.Warn(message, attrs...)
	}
}

// batchTasks is how many tasks are done together, and stored with one sync.
const batchTasks = 2000

// work turns the store's changes into tasks, and does the tasks that are due for a short while.
func (s *scorer) work(ctx context.Context) (busy bool, err error) {
	defer parallel.Recover(&err)
	// Late rows are taken first, so that the reader has them.
	s.takeLateRows(false)
	began := time.Now()
	now := metric.TimeOf(began)
	s.ageCache()
	reader, err := s.Writer.Reader()
	if err == nil {
		busy, err = s.plan(ctx, reader, now)
	}
	if err != nil {
		return false, err
	}
	due := s.due(now)
	// Planning costs all the jobs in the journal, and all tasks, so it is kept to a small part of the time.
	until := time.Now().Add(max(s.settle/5, 8*time.Since(began)))
	for len(due) > 0 && time.Now().Before(until) {
		done, err := s.do(ctx, reader, due[:min(len(due), batchTasks)], now)
		if err != nil {
			return false, err
		}
		due = due[done:]
	}
	s.hasBacklog = len(due) > 0
	return busy || s.hasBacklog, nil
}

// ageCache must come before a new reader is used. It bounds the cache's memory.
func (s *scorer) ageCache() {
	const longest, largest = 10 * time.Minute, 400_000
	if s.cache == nil || time.Since(s.cacheBegan) > longest || s.cache.Size() > largest {
		s.resetCache()
	}
	s.cache.ForgetUnstored()
}

func (s *scorer) resetCache() { s.cache, s.cacheBegan = &score.Cache{}, time.Now() }
