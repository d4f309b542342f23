package samplers

import (
	"context"
	"errors"
	"time"

	"strobe/metric"
)

// Result is the outcome of opening a sampler and reading it once. It may have
// both rows and an error.
type Result struct {
	Table metric.Table
	Err   error
}

// ReadOnce returns a reading for each plan. They are taken side by side, and a
// source that has not answered within 15 seconds, or when ctx ends, is abandoned.
func ReadOnce(ctx context.Context, plans []Plan) []Result {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // a GPU driver may have to be loaded first
	defer cancel()
	pending := make([]chan Result, len(plans))
	for i, plan := range plans {
		pending[i] = make(chan Result, 1)
		go func() {
			sampler, err := plan.Open()
			r := Result{Err: err}
			if err == nil {
				r.Err = sampler.Sample(&r.Table)
				sampler.Close()
			}
			pending[i] <- r
		}()
	}
	readings := make([]Result, len(plans))
	for i, result := range pending {
		select {
		case readings[i] = <-result:
		case <-ctx.Done():
			readings[i].Err = errors.New("the source did not answer in time")
			if len(result) > 0 { // it had answered, and select chose at random
				readings[i] = <-result
			}
		}
	}
	return readings
}
