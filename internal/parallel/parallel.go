// Package parallel runs tasks side by side, and turns their panics into errors.
// A root answers queries and scores jobs in the process that takes the nodes'
// rows, so a panic in a goroutine of its own would end ingest too.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"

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

// Recover, when deferred, stores a panic and its stack in err.
func Recover(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
	}
}
