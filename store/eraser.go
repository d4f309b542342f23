package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/redact"
	"strobe/store/internal/statefile"
)

const erasureTask = "erasure"

// eraser does the work of a Writer that changes what is stored already: forgetting users, and expiring jobs.
//
// From the moment that it takes a request, the Writer redacts all that arrives. The eraser then ends the segment,
// waits until that is archived, and rewrites whatever is older, a file at a time. Each file is replaced whole, and
// redacting twice changes nothing, so after a crash it simply begins again.
type eraser struct {
	*Writer
	outputs []Output
	// state lacks the List, which the redactor has. unsaved means that either has changed.
	state   forgotten
	unsaved bool
	// retryAt follows a failure, and expireAt is when jobs are next expired.
	retryAt, expireAt time.Time
	// dropLogsAt is when the files that a rewrite of the job index has replaced may go.
	dropLogsAt time.Time
}

// newEraser also gives the Writer its redactor.
func newEraser(w *Writer, storeID string, outputs []Output) (*eraser, error) {
	state, err := readForgotten(w.dir, storeID)
	w.redactor = redact.New(state.List)
	e := &eraser{Writer: w, state: state}
	e.state.List, e.state.Outputs = redact.List{}, nil
	for _, o := range outputs {
		if o.Forget != nil {
			e.outputs, e.state.Outputs = append(e.outputs, o), append(e.state.Outputs, o.Name)
		}
	}
	e.unsaved = state.Round > 0 && !slices.Equal(state.Outputs, e.state.Outputs)
	return e, err
}

func (e *eraser) run(ctx context.Context) {
	for reported := ""; ; {
		err := e.step(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			e.log.Error("cannot finish forgetting a user or expiring jobs; this is tried again", "error", err)
		}
		if !wake.Sleep(ctx, e.scaled(time.Second)) {
			break
		}
	}
	e.takeNews()
	if err := e.save(); err != nil {
		e.log.Error("cannot save the list of forgotten jobs", "error", err)
	}
}

func (e *eraser) step(ctx context.Context) (err error) {
	defer parallel.Recover(&err)
	if err := e.takeRequests(); err != nil || time.Now().Before(e.retryAt) {
		return err
	}
	err = errors.Join(e.dropOldLogs(ctx), e.eraseEverywhere(ctx), e.expireJobs(ctx))
	e.health.report(erasureTask, err)
	if err != nil {
		e.retryAt = time.Now().Add(e.scaled(time.Minute))
	}
	return err
}

func (e *eraser) takeRequests() error {
	identities, files, err := readRequests(e.dir)
	if err != nil {
		return err
	}
	if len(files) > 0 {
		e.redactor.Add(identities)
		e.beginRound()
		e.retryAt = time.Time{}
	}
	e.takeNews()
	if err := e.save(); err != nil {
		return err
	}
	for _, name := range files {
		err = errors.Join(err, e.dir.Remove(name))
	}
	return err
}

func (e *eraser) beginRound() {
	e.state.Round++
	clear(e.state.Failed)
	e.unsaved = true
}

func (e *eraser) takeNews() {
	if e.redactor.HasOpen() {
		e.mu.Lock()
		e.redactor.Close(journal.UnpackSpans(e.ledger.OpenSpans()))
		e.mu.Unlock()
	}
	changed, discovered := e.redactor.TakeNews()
	e.unsaved = e.unsaved || changed
	if discovered {
		e.beginRound()
	}
}

func (e *eraser) save() error {
	if !e.unsaved {
		return nil
	}
	state := e.state
	state.List = e.redactor.List()
	err := statefile.Save(e.dir, forgottenName, state)
	e.unsaved = err != nil
	return err
}

// eraseEverywhere does the outputs last, so that nothing which the journal gives them afterwards has a name.
func (e *eraser) eraseEverywhere(ctx context.Context) error {
	err := e.eraseIn(ctx, ownFiles, e.eraseFiles)
	if err != nil {
		return err
	}
	for _, o := range e.outputs {
		err = errors.Join(err, e.eraseIn(ctx, o.Name, func(ctx context.Context) error {
			if err := e.seal(ctx, o.Name); err != nil {
				return err
			}
			return o.Forget(ctx, redact.New(e.redactor.List()))
		}))
	}
	return err
}

// eraseIn records the outcome of erasing in one place, if that is due.
func (e *eraser) eraseIn(ctx context.Context, place string, erase func(context.Context) error) error {
	if e.state.Done[place] >= e.state.Round {
		return nil
	}
	err := erase(ctx)
	switch {
	case err == nil:
		e.state.Done[place] = e.state.Round
		delete(e.state.Failed, place)
		e.log.Info("removed the names of forgotten users", "from", place)
	case ctx.Err() == nil:
		e.state.Failed[place] = err.Error()
	}
	e.unsaved = true
	e.takeNews()
	return errors.Join(err, e.save())
}

// learnRuns has the redactor know every run that the store has of the forgotten users.
func (e *eraser) learnRuns(ctx context.Context) error {
	if err := e.seal(ctx, e.ownConsumers()...); err != nil {
		return err
	}
	m, err := readManifest(e.dir)
	if err != nil {
		return err
	}
	// The second pass finds the other users' jobs that have had the same IDs.
	for range 2 {
		e.redactOpenSpans()
		if err := jobindex.Teach(ctx, e.dir, m.JobFiles, e.redactor); err != nil {
			return err
		}
	}
	e.redactOpenSpans()
	// What has been discovered until now is part of this round.
	e.redactor.TakeNews()
	e.unsaved = true
	return e.save()
}

func (w *Writer) redactOpenSpans() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, span := range journal.UnpackSpans(w.ledger.OpenSpans()) {
		if w.redactor.Span(&span) && !w.closed {
			w.addSpan(span)
		}
	}
}

func (w *Writer) ownConsumers() []string { return slices.Collect(maps.Keys(w.progress.all())) }

// seal ends the segment that is being written, and waits until the named followers have finished it.
func (w *Writer) seal(ctx context.Context, followers ...string) error {
	reply := make(chan uint64, 1)
	var last uint64
	select {
	case w.seals <- reply:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case last = <-reply:
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, name := range followers {
		for {
			if behind, err := w.isBehind(name, last); err != nil {
				return err
			} else if !behind {
				break
			}
			if err := w.health.all()[name]; err != nil {
				return err
			}
			if !wake.Sleep(ctx, w.scaled(50*time.Millisecond)) {
				return ctx.Err()
			}
		}
	}
	return nil
}

// isBehind reports whether a follower has yet to finish a segment up to last.
func (w *Writer) isBehind(follower string, last uint64) (bool, error) {
	outputs, _ := w.backlog.state()
	through := max(outputs[follower], w.progress.of(follower))
	segments, err := journal.List(w.dir)
	return slices.ContainsFunc(segments, func(number uint64) bool { return number > through && number <= last }), err
}

// rewriteJobs has the archive and the run table stand still while rewrite runs, and saves the manifest that it has changed.
// A rewrite that only expires jobs returns its Expiry.
func (e *eraser) rewriteJobs(ctx context.Context, rewrite func(*manifest) (*jobindex.Expiry, error)) error {
	e.tabulator.mu.Lock()
	defer e.tabulator.mu.Unlock()
	var expiry *jobindex.Expiry
	err := e.gates.pause(ctx, []string{archiveOutput}, func() error {
		m, err := readManifest(e.dir)
		if err != nil {
			return err
		}
		expiry, err = rewrite(m)
		if err != nil {
			return errors.Join(err, e.finishRewrite())
		}
		return m.save(e.dir)
	})
	if err != nil {
		return err
	}
	return e.renewRunTable(ctx, expiry)
}

func (e *eraser) finishRewrite() error {
	m, err := readManifest(e.dir)
	if err != nil {
		return err
	}
	return jobindex.FinishRewrite(e.dir, m.JobFiles)
}

// dropOldLogs also clears up after a rewrite that a crash has cut short.
func (e *eraser) dropOldLogs(ctx context.Context) error {
	if time.Now().Before(e.dropLogsAt) || !jobindex.IsRewriting(e.dir) {
		return nil
	}
	// This is brief, and is done even if the store is closing.
	return e.gates.pause(context.WithoutCancel(ctx), []string{archiveOutput}, e.finishRewrite)
}

// expireJobs applies the retention of jobs. That copies the index, so it is done once a day at most.
func (e *eraser) expireJobs(ctx context.Context) error {
	age := time.Duration(e.config.Retention.Jobs)
	if age == 0 || time.Now().Before(e.expireAt) {
		return nil
	}
	present, _ := e.compactor.clocks()
	expired, count, err := e.expiredBy(ctx, max(0, present.Add(-age)))
	if err == nil && count > 0 {
		err = e.seal(ctx, archiveOutput)
	}
	if err == nil && count > 0 {
		err = e.rewriteJobs(ctx, func(m *manifest) (expiry *jobindex.Expiry, err error) {
			m.JobFiles, expiry, err = jobindex.Expire(ctx, e.dir, m.JobFiles, expired)
			return expiry, err
		})
	}
	if err != nil {
		return err
	}
	e.expireAt = time.Now().Add(e.scaled(min(age, 24*time.Hour)))
	if count > 0 {
		e.dropLogsAt = time.Now().Add(e.scaled(retiredFor))
		e.log.Info("deleted jobs under the store's retention", "runs", count)
	}
	return nil
}

func (e *eraser) expiredBy(ctx context.Context, cutoff metric.Time) (jobindex.Expired, int, error) {
	reader, err := e.Reader()
	if err != nil {
		return nil, 0, err
	}
	index := reader.JobIndex()
	defer index.Close()
	expired, count := index.ExpiredBy(ctx, cutoff)
	return expired, count, errors.Join(ctx.Err(), errors.Join(reader.jobDamage(index)...))
}
