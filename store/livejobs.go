package store

import (
	"errors"
	"slices"

	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// liveJobs are the records that the job index lacks: those in the live segments, and the open spans.
type liveJobs struct {
	jobindex.Changes
	// damage has the Reader's, and that which hides some of these records.
	damage []error
	// failure is set if some could not be read though they are sound. They may be any job's latest, so no answer is given.
	failure error
}

func (r *Reader) readLiveJobs() *liveJobs {
	jobs := &liveJobs{damage: slices.Clone(r.damage)}
	note := func(err error) {
		if err == nil {
			return
		}
		if errors.Is(err, journal.ErrRemoved) {
			err = errStale
		}
		if _, isDamage := errors.AsType[journal.Damage](err); !isDamage {
			jobs.failure = err
		}
		jobs.damage = append(jobs.damage, err)
	}
	var parts []*journal.Segment
	for _, segment := range r.live {
		more, err := segment.WithSkippedJobs()
		note(err)
		parts = append(parts, more...)
	}
	spans, seen, ok := r.memo.spans.get(parts)
	if !ok {
		spans = r.memo.openSpans()
	}
	for i, part := range parts {
		spans = spans.With(part.Spans[len(seen[i].Spans):])
		jobs.Add(part, nil)
	}
	r.memo.spans.set(spans, parts)
	jobs.SetLiveSpans(spans, func(node string) metric.Time {
		progress, _ := r.liveProgress(node)
		return progress.LastTime
	})
	return jobs
}
