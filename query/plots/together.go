package plots

import (
	"context"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

const atOnce = 4

// together runs a few tasks at a time, until one fails. A panic becomes an error:
// in a goroutine of its own, it would end the root and its ingest.
func together(ctx context.Context, tasks ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, task := range tasks {
		group.Go(func() (err error) {
			defer func() {
				if fault := recover(); fault != nil {
					err = fmt.Errorf("a fault in plotting: %v\n%s", fault, debug.Stack())
				}
			}()
			return task(ctx)
		})
	}
	return group.Wait()
}
