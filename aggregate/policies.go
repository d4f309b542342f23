package aggregate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"strobe/aggregate/internal/policy"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/metric/eventset"
	"strobe/transport"
)

const (
	// Each action of a policy has a queue, so that a slow one holds up neither the
	// others nor ingest. This many firings may wait in it.
	maxWaitingFirings = 16384
	// A row that is older than this, and than two intervals, is history: a replay after an outage.
	freshFor = time.Minute
	// reviewEvery is how often a policy says what keeps it from working.
	reviewEvery = 5 * time.Minute
)

// enforcer runs one policy.
type enforcer struct {
	*Server
	config policy.Config
	log    *slog.Logger
	queues map[string]chan policy.Firing

	mu    sync.Mutex
	judge *policy.Judge
	// covered remembers the policy's host list, which is slow to match. It is empty until a row comes.
	covered map[string]bool
}

// enforce starts a policy, which sees every row from then on.
func (s *Server) enforce(config policy.Config) *part {
	e := &enforcer{
		Server: s, config: config, log: s.log.With("policy", config.Name),
		queues: map[string]chan policy.Firing{}, judge: policy.NewJudge(config), covered: map[string]bool{},
	}
	for _, name := range config.Does() {
		e.queues[name] = make(chan policy.Firing, maxWaitingFirings)
	}
	unsubscribe := s.feed.Subscribe(e.observe)
	return startPart(func(ctx context.Context) {
		var workers sync.WaitGroup
		defer workers.Wait()
		defer unsubscribe()
		for name, queue := range e.queues {
			workers.Go(func() { e.work(ctx, name, queue) })
		}
		for wait := freshFor; ; wait = reviewEvery {
			select {
			case <-time.After(wait):
				e.review()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (e *enforcer) observe(node string, t *metric.Table) {
	if t.Schema.Set != e.config.Set {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	covered, known := e.covered[node]
	if !known {
		covered = e.judge.Covers(node)
		e.covered[node] = covered
	}
	row := policy.Row{Schema: t.Schema, Node: node, Time: t.Time, Offset: t.Offset, Interval: t.Interval}
	for i := 0; covered && i < len(t.Rows); i++ {
		values := &t.Rows[i]
		row.Instance, row.Job = values.Instance, values.Job
		if f, fired := e.judge.Observe(&row, func(column int) metric.Value { return values.Get(column, t.Schema.Metrics[column].Type) }); fired {
			e.fire(f)
		}
	}
}

func (e *enforcer) fire(f policy.Firing) {
	for name, queue := range e.queues {
		select {
		case queue <- f:
		default:
			e.log.Error("a policy fires faster than its action is done, and this firing is left out", "action", name, "node", f.Node)
		}
	}
}

func (e *enforcer) review() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.judge.Forget(metric.TimeOf(time.Now()))
	switch {
	case len(e.covered) == 0:
		e.log.Warn("a policy has seen no row of its set", "set", e.config.Set)
	case e.judge.Lacking != "":
		e.log.Warn("a policy cannot fire for rows that lack a metric", "metric", e.judge.Lacking)
	case e.judge.Full:
		e.log.Warn("a policy has too many series, and ignores new ones; narrow it with nodes or instances")
	}
	e.judge.Lacking, e.judge.Full = "", false
}

func (e *enforcer) work(ctx context.Context, name string, queue <-chan policy.Firing) {
	for {
		select {
		case f := <-queue:
			if err := e.act(ctx, name, f); err != nil && ctx.Err() == nil {
				e.log.Error("a policy's action failed", "action", name, "node", f.Node, "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (e *enforcer) act(ctx context.Context, name string, f policy.Firing) error {
	switch name {
	case policy.Log:
		e.log.Warn("a policy fired", "node", f.Node, "instance", f.Instance, "job", f.Job, "tick", f.Time, "condition", f.Message)
		return nil
	case policy.Event:
		return e.record(ctx, f)
	}
	if age := time.Since(f.Time.UTC()); age > max(freshFor, 2*f.Interval) {
		return fmt.Errorf("it is not done for a row that is %s old", units.FormatDuration(age))
	}
	switch name {
	case policy.Webhook:
		return policy.PostWebhook(ctx, e.config.Webhook, f)
	case policy.Command:
		return policy.RunCommand(ctx, e.config.Command, f)
	}
	return e.boost(f)
}

func (e *enforcer) record(ctx context.Context, f policy.Firing) error {
	// A reload that takes new connections is soon over.
	now := e.now.Load()
	for ; now.aggregator == nil && ctx.Err() == nil; now = e.now.Load() {
		time.Sleep(50 * time.Millisecond)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	instance := f.Policy
	if f.Instance != "" {
		instance += "/" + f.Instance
	}
	if f.Reduces.By == metric.ByJob {
		instance += "/" + f.Job // all jobs' rows have the one node
	}
	t := metric.Table{Schema: eventset.Schema, Time: f.Time, Offset: metric.NoOffset}
	row := t.Add(instance)
	row.Job = f.Job
	row.Set(eventset.Message, metric.TextValue(f.Message))
	row.SetUint(eventset.Held, uint64(f.Time-f.Since))
	row.Set(eventset.Aggregator, metric.TextValue(now.aggregator.self.Name))
	return e.sendOwn(ctx, now, f.Node, t)
}

func (e *enforcer) boost(f policy.Firing) error {
	now := e.now.Load()
	if now.aggregator == nil {
		return errors.New("the aggregator is reloading")
	}
	request := transport.Boost{Sets: e.config.Boost.Sets, Interval: e.config.Boost.Interval, Duration: e.config.Boost.For}
	if len(request.Sets) == 0 {
		request.Sets = []string{f.Set}
		if f.Reduces.Set != "" {
			request.Sets = []string{f.Reduces.Set}
		}
	}
	nodes := []string{f.Node}
	if by := f.Reduces.By; by == metric.ByJob && now.writer != nil {
		nodes = nil
		for _, node := range now.writer.Nodes() {
			if slices.Contains(node.Jobs, f.Job) {
				nodes = append(nodes, node.Name)
			}
		}
	} else if by != "" && by != metric.ByNode {
		return fmt.Errorf("a reduction by %s names no nodes to boost", by)
	}
	var err error
	for _, request.Node = range nodes {
		if !now.aggregator.receiver.Load().Boost(request) {
			err = fmt.Errorf("node %s is not connected", request.Node)
		}
	}
	return err
}
