// Package parallel runs tasks side by side. Run turns their panics into errors.
// A root answers queries and scores jobs in the process that takes the nodes'
// rows, so a panic in a goroutine of its own would end ingest too.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Task is a piece of work, which should stop when its context ends.
type Task = func(context.Context) error

// Run runs up to limit tasks at a time, and waits for all of them. The first
// error or panic cancels the context of the others, and is returned.
func Run(ctx context.Context, limit int, tasks ...Task) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, task := range tasks {
		group.Go(func() (err error) {
			defer Recover(&err)
			return task(ctx)
		})
	}
	return group.Wait()
}

// Recover is to be deferred. It stores a panic and its stack in err.
func Recover(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
	}
}

// Background is some goroutines that run until they are stopped together. It leaves
// their panics alone. The zero value is not running, and one that was stopped can be used again.
type Background struct {
	ctx    context.Context
	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Running reports whether Go has been called since the last Stop.
func (b *Background) Running() bool { return b.ctx != nil }

// Go starts a goroutine, which must return when its context ends.
func (b *Background) Go(run func(context.Context)) {
	if !b.Running() {
		b.ctx, b.cancel = context.WithCancel(context.Background())
	}
	b.done.Go(func() { run(b.ctx) })
}

// Stop ends the goroutines' context, and waits for them.
func (b *Background) Stop() {
	if b.Running() {
		b.cancel()
		b.done.Wait()
		b.ctx = nil
	}
}
