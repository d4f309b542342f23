package jobindex

// A rewrite copies the log to new files with some records changed or left out. Saving the manifest commits it.

import (
	"context"
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/redact"
)

// rewritingName exists while jobs/ may have logs that the manifest does not list: the new ones, and then the old.
const rewritingName = directory + "/rewriting"

// The values of a record's Copy. The beginning is marked only if no scores are put out of date.
const (
	copyBegins = "begins"
	copyEnds   = "ends"
)

// IsRewriting reports whether a rewrite has begun, and FinishRewrite has yet to follow.
func IsRewriting(dir disk.Dir) bool {
	exists, _ := disk.Exists(dir, rewritingName)
	return exists
}

// FinishRewrite removes the files that the committed sizes do not list, whether or not the rewrite was committed.
func FinishRewrite(dir disk.Dir, sizes Sizes) error {
	if err := errors.Join(RemoveOthers(dir, sizes), dir.Remove(unfinishedTable)); err != nil {
		return err
	}
	return dir.Remove(rewritingName)
}

// eachRecord fails at the first damage, since what that hides could be neither changed nor kept.
func eachRecord(ctx context.Context, dir disk.Dir, sizes Sizes, visit func(*record) error) error {
	log, _ := openLog(dir, sizes)
	defer log.close()
	for line, damaged := range log.scan(0, log.end()) {
		if damaged != nil {
			return damaged
		}
		if err := errors.Join(visit(line.record), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// rewrite returns the sizes to commit. The new log is never empty, so that positions only grow.
func rewrite(ctx context.Context, dir disk.Dir, old Sizes, scoresStand bool, edit func(*record) (keep bool)) (Sizes, error) {
	if err := disk.WriteFile(dir, rewritingName, nil); err != nil {
		return nil, err
	}
	next := newLogWriter(dir, old)
	if scoresStand {
		if err := next.add(&record{Copy: copyBegins}); err != nil {
			return nil, err
		}
	}
	err := eachRecord(ctx, dir, old, func(r *record) error {
		if r.Copy != "" || !edit(r) {
			return nil
		}
		return next.add(r)
	})
	if err == nil {
		err = next.add(&record{Copy: copyEnds})
	}
	if err != nil {
		return nil, err
	}
	return next.finish()
}

func (r *record) redact(redactor *redact.Redactor) {
	r.editSpans(func(span *metric.Span) bool {
		redactor.Span(span)
		return true
	})
	if r.Accounting != nil {
		redactor.Accounting(r.Accounting)
	}
}

// Teach shows a redactor each span and record of the scheduler's in the log.
func Teach(ctx context.Context, dir disk.Dir, sizes Sizes, redactor *redact.Redactor) error {
	return eachRecord(ctx, dir, sizes, func(r *record) error {
		r.redact(redactor)
		return nil
	})
}

// Redact rewrites the index without the names of forgotten users, and returns the sizes to commit.
func Redact(ctx context.Context, dir disk.Dir, old Sizes, redactor *redact.Redactor) (Sizes, error) {
	unpacker, unpackerErr := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	packer, packerErr := newPacker()
	if err := errors.Join(unpackerErr, packerErr); err != nil {
		return nil, err
	}
	defer unpacker.Close()
	return rewrite(ctx, dir, old, false, func(r *record) (keep bool) {
		r.redact(redactor)
		packed := r.Report
		if packed == nil || !redactor.IsForgotten(packed.Job, packed.Start) {
			return true
		}
		report, err := unpacker.DecodeAll(packed.Zstd, nil)
		scored := metric.Scored{Job: packed.Job, Start: packed.Start, Report: report}
		redactor.Scored(&scored)
		packed.Zstd = packer.EncodeAll(scored.Report, nil)
		return err == nil
	})
}

// Expired has, for each name of some runs, the time up to which its records begin.
type Expired map[string]metric.Time

// ExpiredBy returns the runs that ended before a time, and how many they are. A run that lies so close to a later one of
// its ID that their records could be confused, as after a requeue, waits for that one.
func (x *Index) ExpiredBy(ctx context.Context, cutoff metric.Time) (expired Expired, count int) {
	type extent struct {
		start, end metric.Time
		running    bool
		aliases    []string
	}
	const apart = 2 * margin
	byID := map[string][]extent{}
	for run := range x.During(ctx, 0, cutoff.Add(apart), nil) {
		byID[run.ID] = append(byID[run.ID], extent{run.Start, run.End, run.Running, run.Aliases})
	}
	expired = Expired{}
	for id, runs := range byID {
		// Any run that lasts is kept with all that begin after it.
		lasting := slices.IndexFunc(runs, func(e extent) bool { return e.running || e.end >= cutoff })
		if lasting >= 0 {
			for lasting > 0 && runs[lasting-1].end.Add(apart) >= runs[lasting].start {
				lasting--
			}
			runs = runs[:lasting]
		}
		for _, e := range runs {
			for _, name := range append([]string{id}, e.aliases...) {
				expired[name] = max(expired[name], e.end.Add(margin))
			}
		}
		count += len(runs)
	}
	return expired, count
}

// Expire rewrites the index without some runs, and returns the sizes to commit.
func Expire(ctx context.Context, dir disk.Dir, old Sizes, expired Expired) (Sizes, *Expiry, error) {
	isExpired := func(job string, from metric.Time) bool {
		through, found := expired[job]
		return found && from <= through
	}
	expiry := &Expiry{old: old}
	sizes, err := rewrite(ctx, dir, old, true, func(r *record) (keep bool) {
		about, spans := r.subject(), r.spanCount()
		if spans > 0 {
			r.editSpans(func(s *metric.Span) bool { return !isExpired(s.Job, s.From) })
			keep = r.spanCount() > 0
		} else {
			keep = len(about.names) == 0 || !isExpired(about.names[0], about.from)
		}
		if !keep || r.spanCount() < spans {
			expiry.dropped = expiry.dropped.Widen(about.period())
		}
		return keep
	})
	log, _ := openLog(dir, sizes)
	expiry.copied = log.end()
	return sizes, expiry, err
}
