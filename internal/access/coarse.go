package access

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"strobe/metric"
	"strobe/score"
	"strobe/store"
)

// shortRun is the length below which a slice of a report's timeline may be less than a second.
const shortRun = 10 * time.Minute

// coarseView keeps energy and power below one second out of a view. It lies
// beneath the service, so that scores of parts of a job see no more than rows do.
type coarseView struct{ store.View }

func (v coarseView) Run(ctx context.Context, reference string) (store.Run, error) {
	run, err := v.View.Run(ctx, reference)
	// The service then scores it again, from what this view shows.
	if run.Scored != nil && run.End.Sub(run.Start) < shortRun && hasFinePower(run.Scored) {
		run.Scored = nil
	}
	return run, err
}

func (v coarseView) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		for run, err := range v.View.Runs(ctx, q) {
			// Of a job this short, even the total is a fine-grained reading.
			if run.Scored != nil && run.End.Sub(run.Start) < finest && hasFinePower(run.Scored) {
				run.Scored = nil
			}
			if !yield(run, err) {
				return
			}
		}
	}
}

func hasFinePower(scored *metric.Scored) bool {
	var digest score.Digest
	if json.Unmarshal(scored.Digest, &digest) != nil {
		return true
	}
	power, measured := digest.Figures["power"]
	return measured && power["resolution_seconds"] < finest.Seconds()
}
