package aggregate

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"strobe/internal/prom"
	"strobe/metric"
	"strobe/metric/selfset"
	"strobe/query"
	"strobe/store"
)

const (
	// stuckAfter is how long a loop that should run every few seconds may go without running.
	stuckAfter = 30 * time.Second
	// longestReload allows for writing out the journal, as the systemd unit's start timeout does.
	longestReload = 15 * time.Minute
)

// serving is the parts of a Server that other goroutines look at. Any may be nil.
type serving struct {
	aggregator *aggregator
	writer     *store.Writer
	latest     *prom.Latest
	// reloadBegan is zero unless one is under way.
	reloadBegan time.Time
}

func (s *Server) update(edit func(*serving)) {
	next := *s.now.Load()
	edit(&next)
	s.now.Store(&next)
}

// Progressing reports what is stuck, if anything is. A full disk or a missing
// upstream does not count, since a restart would not help.
func (s *Server) Progressing() error {
	now := s.now.Load()
	if !now.reloadBegan.IsZero() && time.Since(now.reloadBegan) > longestReload {
		return errors.New("a reload is stuck")
	}
	if now.aggregator != nil && time.Since(now.aggregator.stage.Swept()) > stuckAfter {
		return errors.New("reductions are stuck")
	}
	if now.writer != nil && time.Since(now.writer.Heartbeat()) > stuckAfter {
		return errors.New("the store's disk does not answer")
	}
	if now.aggregator != nil && time.Since(*now.aggregator.reported.Load()) > stuckAfter+selfset.Every {
		return errors.New("the list of nodes, or the store, is stuck")
	}
	return nil
}

// Health says why rows are not reaching a store, if they are not.
func (s *Server) Health() error {
	now := s.now.Load()
	switch err := s.Progressing(); {
	case err != nil:
		return err
	case now.aggregator == nil:
		return errors.New("not serving")
	case now.writer == nil:
		return now.aggregator.relay.Err()
	}
	return now.writer.Stats().Err
}

func (s *Server) keepLatest() *worker {
	var latest *prom.Latest
	cancel := func() {}
	if s.config.Metrics != nil {
		latest = prom.NewLatest(*s.config.Metrics, selfset.Aggregator.Set, selfset.Outputs.Set)
		cancel = s.feed.Subscribe(latest.Observe)
	}
	s.update(func(now *serving) { now.latest = latest })
	return startWorker(func(ctx context.Context) {
		<-ctx.Done()
		cancel()
	})
}

// WriteMetrics writes the latest rows in Prometheus's text format. It needs Config.Metrics.
func (s *Server) WriteMetrics(w io.Writer, withJobs bool) error {
	now := s.now.Load()
	if now.latest == nil {
		return errors.New("no rows are being kept for /metrics")
	}
	if now.aggregator != nil {
		for _, t := range s.describe(now, metric.TimeOf(time.Now())) {
			now.latest.Observe(now.aggregator.self.Name, &t)
		}
	}
	return now.latest.Write(w, withJobs)
}

// report sends the Server's report on itself to the store, on ticks as a node would.
func (s *Server) report(ctx context.Context) {
	for now := s.now.Load(); ; {
		tick := metric.TimeOf(time.Now()).Truncate(selfset.Every).Add(selfset.Every)
		select {
		case <-time.After(time.Until(tick.UTC())):
		case <-ctx.Done():
			return
		}
		if metric.TimeOf(time.Now()) < tick {
			continue // the clock has stepped back
		}
		tables := s.describe(now, tick)
		now.aggregator.reported.Store(new(time.Now()))
		sendCtx, cancel := context.WithTimeout(ctx, selfset.Every/2)
		_ = s.sendOwn(sendCtx, now, now.aggregator.self.Name, tables...) // the next report's counters make up for it
		cancel()
	}
}

// sendOwn stores tables that the aggregator has made itself, about itself or a node.
func (s *Server) sendOwn(ctx context.Context, now *serving, name string, tables ...metric.Table) error {
	for i := range tables {
		s.feed.Publish(name, &tables[i])
		if now.writer == nil && !now.aggregator.relay.SendOwn(name, &tables[i]) {
			return errors.New("too much is waiting for the upstream")
		}
	}
	if now.writer == nil {
		return nil
	}
	return now.writer.AppendOwn(ctx, name, tables, func() {})
}

func (s *Server) describe(now *serving, tick metric.Time) []metric.Table {
	own := metric.Table{Schema: selfset.Aggregator, Time: tick, Offset: metric.Offset(metric.TimeOf(time.Now()) - tick), Interval: selfset.Every}
	outputs := metric.Table{Schema: selfset.Outputs, Time: tick, Offset: own.Offset, Interval: own.Interval}
	row := own.Add("")
	selfset.SetProcess(row, s.started)
	row.SetUint(selfset.Reloads, s.reloads.Load())
	selfset.SetFlag(row, selfset.ReloadFailed, s.reloadFailed.Load())
	row.SetUint(selfset.AggregatorConnections, uint64(s.traffic.Connections.Load()))
	row.SetUint(selfset.AggregatorBatches, s.traffic.Batches.Load())
	row.SetUint(selfset.AggregatorValues, s.traffic.Values.Load())
	if now.writer == nil {
		selfset.SetFlag(row, selfset.AggregatorConnected, now.aggregator.relay.Err() == nil)
		return []metric.Table{own}
	}
	describeNodes(row, now.aggregator.root.Members())
	stats := now.writer.Stats()
	selfset.SetFlag(row, selfset.AggregatorWritable, stats.Err == nil)
	row.SetUint(selfset.AggregatorGaps, stats.Gaps)
	row.SetUint(selfset.AggregatorJournal, uint64(stats.JournalBytes))
	if stats.FreeBytes >= 0 {
		row.SetUint(selfset.AggregatorFree, uint64(stats.FreeBytes))
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Outputs)) {
		output, row := stats.Outputs[name], outputs.Add(name)
		selfset.SetFlag(row, selfset.OutputUp, output.Err == nil)
		row.SetUint(selfset.OutputBehind, output.Behind)
		row.SetUint(selfset.OutputSkipped, output.Skipped)
		row.SetUint(selfset.OutputDropped, output.Dropped)
	}
	return []metric.Table{own, outputs}
}

func describeNodes(row *metric.Row, members []query.Member) {
	var connected, silent, buffered uint64
	var lag float64
	for _, m := range members {
		switch {
		case m.Kind != "node":
		case m.State == query.Silent:
			silent++
		case m.State == query.Connected:
			connected, buffered, lag = connected+1, buffered+uint64(*m.BufferedBytes), max(lag, *m.Lag)
		}
	}
	row.SetUint(selfset.AggregatorNodes, connected)
	row.SetUint(selfset.AggregatorSilent, silent)
	if connected > 0 {
		row.SetUint(selfset.AggregatorBuffered, buffered)
		row.SetUint(selfset.AggregatorLag, uint64(lag*1e6))
	}
}
