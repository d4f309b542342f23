package aggregate

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strobe/aggregate/internal/accounting"
	"strobe/aggregate/internal/live"
	"strobe/aggregate/internal/policy"
	"strobe/aggregate/internal/scoring"
	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store"
	"strobe/transport"
)

// closeTimeout bounds the writing of Parquet and CSV at a stop. What it cuts
// short is safe in the journal.
const closeTimeout = 20 * time.Second

// Server is `strobe aggregate`. Start, Reload and Close are for one goroutine,
// and the other methods for any.
type Server struct {
	log     *slog.Logger
	started metric.Time
	feed    live.Feed
	traffic transport.Traffic
	// now is replaced whenever any of it changes.
	now    atomic.Pointer[serving]
	failed chan error

	reloads      atomic.Uint64
	reloadFailed atomic.Bool

	config Config
	writer *store.Writer
	// closing is the directory of a store that did not close in time, and may still be locked.
	closing      string
	closeTimeout time.Duration
	// A reload restarts only those workers whose settings differ.
	tree, jobs, reports, metrics *worker
	policies                     map[string]*worker
}

// worker is a goroutine that can be stopped. A nil one is not running.
type worker struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func startWorker(run func(context.Context)) *worker {
	ctx, cancel := context.WithCancel(context.Background())
	p := &worker{cancel: cancel}
	p.done.Go(func() { run(ctx) })
	return p
}

func stopWorker(p **worker) {
	if *p != nil {
		(*p).cancel()
		(*p).done.Wait()
	}
	*p = nil
}

// NewServer returns a Server that does nothing until it is started.
func NewServer(log *slog.Logger) *Server {
	s := &Server{log: log, started: metric.TimeOf(time.Now()), failed: make(chan error, 1), policies: map[string]*worker{}, closeTimeout: closeTimeout}
	s.now.Store(&serving{})
	return s
}

// Start returns once the Server is serving. A standby waits for its store, or
// until ctx ends. Close must follow, also after an error.
func (s *Server) Start(ctx context.Context, config Config) (err error) {
	// A standby listens only once it has the store, as it may use the first root's address.
	s.config = config.withStore()
	if s.config.Store != nil && s.config.Store.Standby {
		if s.writer, err = awaitStore(ctx, s.config.Store, s.log); err != nil {
			return err
		}
	}
	return s.startWorkers()
}

// Failed delivers the error after which the Server cannot go on.
func (s *Server) Failed() <-chan error { return s.failed }

func (s *Server) fail(err error) {
	select {
	case s.failed <- err:
	default:
	}
}

// Reader returns a root's store as it is now. There is none on a relay, or while the store is not open.
func (s *Server) Reader() (reader *store.Reader, open bool, err error) {
	writer := s.now.Load().writer
	if writer == nil {
		return nil, false, nil
	}
	reader, err = writer.Reader()
	return reader, true, err
}

// Reload changes to another configuration, or else goes on with the one before.
// If that takes new connections, the nodes send again what was under way.
func (s *Server) Reload(config Config) error {
	s.update(func(now *serving) { now.reloadBegan = time.Now() })
	defer s.update(func(now *serving) { now.reloadBegan = time.Time{} })
	before := s.config
	err := s.change(config.withStore())
	if err != nil {
		if err := s.change(before); err != nil {
			s.fail(err)
		}
	}
	return err
}

// NoteReload records the outcome of a reload, for the Server's report on itself.
func (s *Server) NoteReload(err error) {
	s.reloadFailed.Store(err != nil)
	if err == nil {
		s.reloads.Add(1)
	}
}

func (s *Server) change(next Config) (err error) {
	differs := func(key func(Config) []any) bool { return !reflect.DeepEqual(key(s.config), key(next)) }
	if differs(func(c Config) []any { return []any{c.Store, c.Score, c.Accounting} }) {
		stopWorker(&s.jobs)
	}
	if differs(func(c Config) []any { return []any{c.Store, c.Aggregator, c.Upstream, c.Tier, c.Reduce, c.Security} }) {
		s.stopTree()
	}
	if differs(func(c Config) []any { return []any{c.Metrics} }) {
		stopWorker(&s.metrics)
	}
	if differs(func(c Config) []any { return []any{c.Store} }) {
		err = s.releaseStore()
	}
	s.stopPolicies(next.Policy)
	s.config = next
	return errors.Join(err, s.startWorkers())
}

// stopPolicies stops those that are not in kept as they are.
func (s *Server) stopPolicies(kept []policy.Config) {
	for _, old := range s.config.Policy {
		if !slices.ContainsFunc(kept, func(c policy.Config) bool { return reflect.DeepEqual(c, old) }) {
			stopWorker(new(s.policies[old.Name]))
			delete(s.policies, old.Name)
		}
	}
}

func (s *Server) startWorkers() error {
	// Policies and /metrics subscribe to rows, so they start before any can arrive.
	for _, config := range s.config.Policy {
		if s.policies[config.Name] == nil {
			s.policies[config.Name] = s.startPolicy(config)
		}
	}
	if s.metrics == nil {
		s.metrics = s.keepLatest()
	}
	if s.tree == nil {
		// The port comes first, so that a failure leaves no new store.
		listener, err := transport.Listen(context.Background(), s.config.Aggregator.Listen, s.config.Security)
		if err != nil {
			return err
		}
		if s.writer == nil && s.config.Store != nil {
			s.writer, err = s.openStore()
		}
		if err == nil {
			err = s.startTree(listener)
		}
		if err != nil {
			listener.Close() // startTree may have closed it already
			return err
		}
	}
	if s.jobs == nil && s.writer != nil {
		config, writer := s.config, s.writer
		s.jobs = startWorker(func(ctx context.Context) { keepJobs(ctx, config, writer, s.log) })
	}
	if s.reports == nil {
		s.reports = startWorker(s.report)
	}
	return nil
}

// keepJobs asks the scheduler about jobs, and scores those that end, until ctx ends.
func keepJobs(ctx context.Context, config Config, writer *store.Writer, log *slog.Logger) {
	dir := disk.OS(config.Store.Dir)
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { accounting.Poll(ctx, config.Accounting, dir, writer, log) })
	scoring.Run(ctx, scoring.Options{
		Config: config.Score, Dir: dir, Writer: writer, Reader: writer.Reader, UserName: accounting.NewUsers().Name, Log: log,
	})
}

// startTree returns once nodes are being served, or that has failed.
func (s *Server) startTree(listener net.Listener) error {
	ready, ended := make(chan struct{}), make(chan error, 1)
	a := &aggregator{
		config: s.config, self: transport.NewHop(s.config.Aggregator.Name), listener: listener, log: s.log,
		feed: &s.feed, traffic: &s.traffic, ready: func() { close(ready) },
	}
	writer := s.writer
	s.tree = startWorker(func(ctx context.Context) {
		defer listener.Close()
		var err error
		if writer == nil {
			err = a.runRelay(ctx, nil)
		} else {
			err = a.runRoot(ctx, writer, disk.OS(a.config.Store.Dir))
		}
		select {
		case <-ready:
			if err != nil {
				s.fail(err)
			}
		default:
			ended <- err
		}
	})
	select {
	case <-ready:
		s.update(func(now *serving) { now.aggregator, now.writer = a, writer })
		return nil
	case err := <-ended:
		stopWorker(&s.tree)
		return err
	}
}

func (s *Server) stopTree() {
	stopWorker(&s.reports)
	s.update(func(now *serving) { now.aggregator, now.writer = nil, nil })
	stopWorker(&s.tree)
}

// Close passes on or writes out what the Server holds, within a bounded time.
func (s *Server) Close() error {
	s.stopPolicies(nil)
	stopWorker(&s.jobs)
	s.stopTree()
	stopWorker(&s.metrics)
	return s.releaseStore()
}

func awaitStore(ctx context.Context, config *Store, log *slog.Logger) (*store.Writer, error) {
	for first := true; ; first = false {
		writer, err := config.open(log)
		if !errors.Is(err, store.ErrInUse) {
			return writer, err
		}
		if first {
			log.Info("standing by until the store is free", "store", config.Dir)
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Server) openStore() (*store.Writer, error) {
	config := s.config.Store
	if config.Dir != s.closing {
		return config.open(s.log)
	}
	s.closing = ""
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	writer, err := awaitStore(ctx, config, s.log)
	if errors.Is(err, context.DeadlineExceeded) {
		return config.open(s.log) // for an error that says who holds it
	}
	return writer, err
}

func (s *Server) releaseStore() error {
	writer := s.writer
	s.writer = nil
	if writer == nil {
		return nil
	}
	err := closeStore(writer, s.closeTimeout)
	if errors.Is(err, context.DeadlineExceeded) {
		s.log.Warn("the rest of the journal will be written out when the store is next opened")
		s.closing = s.config.Store.Dir
		return nil
	}
	return err
}

func closeStore(writer *store.Writer, within time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	return writer.Close(ctx)
}
