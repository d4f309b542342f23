package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// shutdownGrace is how long an outside output that is working gets to finish when
// the store closes. One that is failing gets no time.
const shutdownGrace = 2 * time.Second

// outsideOutput follows the journal into another system. Nothing waits for it.
// Its segments may be taken from it at any moment, and it then goes on with
// the next that exists.
type outsideOutput struct {
	name string
	// maxBacklog is how many bytes of the journal are held for it.
	maxBacklog int64
	// dropped, if set, counts the values that the other system would not take.
	dropped *atomic.Uint64
	// open resumes from the output's own checkpoint. All that the output does
	// must end promptly with ctx.
	open func(ctx context.Context) (output, error)
}

// startOutside runs the outside outputs until the function that it returns is called.
func (w *Writer) startOutside(ctx context.Context, outputs []outsideOutput) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	finished := map[string]chan struct{}{}
	for _, o := range outputs {
		done := make(chan struct{})
		finished[o.name] = done
		running.Go(func() {
			defer close(done)
			w.followOutside(ctx, o)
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

func (w *Writer) followOutside(ctx context.Context, o outsideOutput) {
	const shortest, longest = 200 * time.Millisecond, 30 * time.Second
	f := follower{Writer: w, open: func() (output, error) { return o.open(ctx) }, finished: func(through uint64) error {
		if err := w.backlog.advance(o.name, through); err != nil {
			return err
		}
		return w.removeSegments(w.progress.slowest())
	}}
	defer f.drop()
	for pause := shortest; ; {
		end, wasFailing := w.progress.current(), w.health.all()[o.name] != nil
		err := f.catchUp(ctx, end)
		if ctx.Err() != nil {
			return
		}
		w.health.report(o.name, err)
		switch {
		case err != nil && !wasFailing:
			w.log.Error("cannot write to an output; its rows wait in the journal, and this is tried again", "output", o.name, "error", err)
		case err == nil && wasFailing:
			w.log.Info("an output can be written again", "output", o.name)
		}
		if end.final {
			return
		}
		if err == nil {
			pause = shortest
			w.sleep(pause)
			select {
			case <-end.moved:
			case <-ctx.Done():
			}
			continue
		}
		select {
		case <-time.After(w.scaled(pause)):
			pause = min(2*pause, longest)
		case <-ctx.Done():
			return
		}
	}
}
