package store

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// shutdownGrace is how long an Output that is working gets to finish when
// the store closes. One that is failing gets no time.
const shutdownGrace = 2 * time.Second

// Output is another system that is fed from the journal, such as a database. Nothing waits for it. If it
// falls too far behind, its oldest segments are deleted, and it goes on with the next that exists.
type Output struct {
	// Name is what logs, Stats and the checkpoint's file call it.
	Name string
	// MaxBacklog is how many bytes of the journal are kept for it.
	MaxBacklog int64
	// Dropped, if set, counts the values that the other system would not take.
	Dropped *atomic.Uint64
	// Open is called until it succeeds. The Sink is then kept, also through its errors.
	Open func(Origin) (Sink, error)
	// Forget, if set, redacts all that the other system holds. It may be interrupted, and is then called again.
	Forget func(context.Context, *Redactor) error
}

// Origin is the store that feeds a Sink.
type Origin struct {
	ID  string
	Log *slog.Logger
	// Now returns the store's cluster, once it has one, and the spans that are open.
	Now func() (cluster string, open []metric.Span)
	// NodeNames returns the store's, as they are now.
	NodeNames func(context.Context) (*NodeNames, error)
}

// Sink gathers what the journal holds, and sends it in batches. After a crash,
// it is given again the tables since its last Flush, and any segment's jobs.
type Sink interface {
	Wants(set string) bool
	// AddTable copies a table, and reports whether enough has gathered to be sent.
	// The place is unique within the store, and grows along the journal.
	AddTable(node string, t *metric.Table, place uint64) (full bool)
	AddJobs(JobRecords)
	// Flush sends what has gathered, and keeps what it could not for the next call. It must
	// end promptly with ctx. Live means that the sink has had all of the journal.
	Flush(ctx context.Context, live bool) error
}

// running is an Origin's Now.
func (w *Writer) running() (cluster string, open []metric.Span) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cluster == "" {
		for _, position := range w.ledger.Positions() {
			w.cluster = cmp.Or(w.cluster, position.Cluster)
		}
	}
	return w.cluster, journal.UnpackSpans(w.ledger.OpenSpans())
}

// NodeNames is that of a Reader of the store as it is now.
func (w *Writer) NodeNames(ctx context.Context) (*NodeNames, error) {
	r, err := w.Reader()
	if err != nil {
		return nil, err
	}
	names, err := r.NodeNames(ctx)
	w.recentNames.Store(names)
	return names, err
}

// RecentNodeNames returns what NodeNames last found, for callers that must not wait for the disk.
func (w *Writer) RecentNodeNames() *NodeNames {
	if names := w.recentNames.Load(); names != nil {
		return names
	}
	return &NodeNames{}
}

// startOutputs feeds the outputs until the function that it returns is called.
func (w *Writer) startOutputs(ctx context.Context, outputs []Output) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	finished := map[string]chan struct{}{}
	for _, o := range outputs {
		done := make(chan struct{})
		finished[o.Name] = done
		running.Go(func() {
			defer close(done)
			w.followOutput(ctx, o)
		})
	}
	return func() {
		patience, stop := context.WithTimeout(ctx, shutdownGrace)
		defer stop()
		for name, done := range finished {
			if w.health.all()[name] == nil {
				select {
				case <-done:
				case <-patience.Done():
				}
			}
		}
		cancel()
		running.Wait()
	}
}

func (w *Writer) followOutput(ctx context.Context, o Output) {
	const shortest, longest = 200 * time.Millisecond, 30 * time.Second
	// The feed outlives errors, since it knows what its sink still holds.
	var opened *feed
	open := func() (_ consumer, err error) {
		if opened == nil {
			opened, err = w.openFeed(o)
		} else {
			opened.reading = nil // the eraser may have rewritten that segment
		}
		return opened, err
	}
	f := follower{Writer: w, name: o.Name, open: open, finished: func(through uint64) error {
		if err := w.backlog.advance(o.Name, through); err != nil {
			return err
		}
		return w.removeSegments()
	}}
	for delay := shortest; ; {
		end, wasFailing := w.progress.current(), w.health.all()[o.Name] != nil
		err := f.catchUp(ctx, end)
		if ctx.Err() != nil {
			return
		}
		w.health.report(o.Name, err)
		switch {
		case err != nil && !wasFailing:
			w.log.Error("cannot write to an output; its rows wait in the journal, and this is tried again", "output", o.Name, "error", err)
		case err == nil && wasFailing:
			w.log.Info("an output can be written again", "output", o.Name)
		}
		if end.final {
			return
		}
		if err == nil {
			delay = shortest
			w.sleep(delay)
			select {
			case <-end.moved:
			case <-ctx.Done():
			}
			continue
		}
		if !wake.Sleep(ctx, w.scaled(delay)) {
			return
		}
		delay = min(2*delay, longest)
	}
}
