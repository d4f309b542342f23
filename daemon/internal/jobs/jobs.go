// Package jobs tracks the jobs that hold a node.
package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"strobe/internal/disk"
	"strobe/metric"
)

const (
	stateName = "jobs.json"
	maxOpen   = 4096
	// A hook that is run again must not make a second, empty run of its job.
	rememberedEnds = 256
)

// Options configures a Tracker.
type Options struct {
	Node, Cluster string
	// State keeps running jobs across a restart. It may be nil.
	State disk.Dir
	// Boot identifies this boot of the node, which no job outlives.
	Boot   string
	Report func(metric.Span) error
	Log    *slog.Logger
}

// Tracker turns the starts and ends of jobs into spans. It is safe for concurrent use.
type Tracker struct {
	Options
	only atomic.Pointer[string]

	mu    sync.Mutex
	open  []metric.Span
	ended []string
}

type state struct {
	Boot string        `json:"boot"`
	Open []metric.Span `json:"open"`
}

// New returns a Tracker, which reports again the jobs that were running when
// the last one stopped.
func New(options Options) *Tracker {
	t := &Tracker{Options: options}
	var saved state
	if t.State != nil {
		if err := disk.ReadJSON(t.State, stateName, &saved); err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Log.Warn("cannot tell which jobs were running", "error", err)
		}
	}
	for _, span := range saved.Open {
		if saved.Boot == t.Boot && span.Node == t.Node && t.Report(span) == nil {
			t.open = append(t.open, span)
		}
	}
	t.publish()
	return t
}

// Only returns the ID of the running job if there is exactly one. It never waits.
func (t *Tracker) Only() string { return *t.only.Load() }

// Start opens a span at span.From. For a job that is running, it adds any details.
func (t *Tracker) Start(span metric.Span) error {
	span.Node, span.Cluster, span.To, span.Open = t.Node, t.Cluster, span.From, true
	span.User, span.Name = metric.CleanText(span.User), metric.CleanText(span.Name)
	if err := span.Validate(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	at := t.find(span.Job)
	if at < 0 {
		if len(t.open) >= maxOpen {
			return fmt.Errorf("%d jobs are running on this node, which is the limit; are their ends being reported?", maxOpen)
		}
		at, t.open = len(t.open), append(t.open, span)
	}
	known := &t.open[at]
	known.User, known.Name = cmp.Or(span.User, known.User), cmp.Or(span.Name, known.Name)
	known.CPUs, known.GPUs = cmp.Or(span.CPUs, known.CPUs), cmp.Or(span.GPUs, known.GPUs)
	known.MemoryBytes = cmp.Or(span.MemoryBytes, known.MemoryBytes)

	var err error
	for i := range t.open {
		if shared := len(t.open) > 1; i == at || shared && !t.open[i].Shared {
			t.open[i].Shared = t.open[i].Shared || shared
			err = errors.Join(err, t.Report(t.open[i]))
		}
	}
	t.save()
	return err
}

// End closes a job's span at span.To. A job that was not seen to start gets a
// span of no length, which still records that it held this node.
func (t *Tracker) End(span metric.Span) error {
	if err := metric.CheckJobID(span.Job); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	closed := metric.Span{Job: span.Job, Node: t.Node, Cluster: t.Cluster, From: span.To}
	if at := t.find(span.Job); at >= 0 {
		closed = t.open[at]
		t.open = slices.Delete(t.open, at, at+1)
	} else if slices.Contains(t.ended, span.Job) {
		return nil
	}
	t.ended = append(t.ended[max(0, len(t.ended)-rememberedEnds+1):], span.Job)
	closed.To, closed.Open = max(span.To, closed.From), false
	closed.User, closed.Name = cmp.Or(closed.User, metric.CleanText(span.User)), cmp.Or(closed.Name, metric.CleanText(span.Name))
	defer t.save()
	return t.Report(closed)
}

func (t *Tracker) find(job string) int {
	return slices.IndexFunc(t.open, func(s metric.Span) bool { return s.Job == job })
}

func (t *Tracker) publish() {
	only := ""
	if len(t.open) == 1 {
		only = t.open[0].Job
	}
	t.only.Store(&only)
}

func (t *Tracker) save() {
	if t.publish(); t.State == nil {
		return
	}
	if err := disk.ReplaceJSON(t.State, stateName, state{t.Boot, t.open}); err != nil {
		t.Log.Warn("running jobs would be forgotten in a restart; make [node] state_dir writable", "error", err)
	}
}
