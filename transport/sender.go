package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/transport/internal/backlog"
	"strobe/transport/internal/wire"
)

// How long Close waits for the spool's last write, and for that of the list of unheard epochs.
const spoolTimeout, recordTimeout = 8 * time.Second, time.Second

var errSenderClosed = errors.New("the sender is closed")

// SenderOptions configures a Sender.
type SenderOptions struct {
	Node, Cluster string
	Upstream      Upstream
	Security      Security
	Log           *slog.Logger
	// Boost, if it is set, is given what policies ask of this node. It must not block.
	Boost func(Boost)
	// Records, if it is set, reports whether the node's flight recorder is on, and Record is given the requests for it. Neither may block.
	Records func() bool
	Record  func(RecordRequest)
	// Excess, if it is set, returns what the node leaves out of its sets, and Notify is told what aggregators do. Neither may block.
	Excess func() metric.Excesses
	Notify func(Notice)
	// SchedulerNode, if it is set, returns the scheduler's name for this node, or "" while that is unknown. It must not block.
	SchedulerNode func() string
	// DelayAcks saves work at both ends: while batches leave about once a second, they
	// are acknowledged in pairs, and that is read only when the next is sent.
	DelayAcks bool
	// StateSpool, if it is set, is the spool where Upstream names none. It must be this producer's alone:
	// whatever is found there is delivered, under the name that the node had then.
	StateSpool disk.Dir
	// FormerNames are those whose files in Upstream's spool are this node's too.
	FormerNames []string
	// StartRecords are the directories in which a start may be recorded until a root has heard of it, the best first.
	StartRecords []disk.Dir

	// Dial, Now and Spool replace TCP, the wall clock and Upstream.Spool, if they are set.
	Dial  DialFunc
	Now   func() time.Time
	Spool disk.Dir
}

// Sender is one epoch of a producer. It gathers tables and spans into a batch
// until Flush, and keeps each batch until a root has made it durable. Its methods
// are safe for concurrent use, and only Close waits for the network or the disk.
type Sender struct {
	router    *router
	spooler   *spooler // nil without a spool
	unheard   *unheardEpochs
	now       func() time.Time
	log       *slog.Logger
	delayAcks bool
	excess    func() metric.Excesses
	// records and schedulerNode may be nil.
	records       func() bool
	schedulerNode func() string

	mu sync.Mutex
	// acksUnread says that acknowledgements may be waiting in the socket; see delayedAcks.
	acksUnread bool
	encoder    wire.Encoder
	current    *epoch

	ready   chan struct{} // there may be something to write
	arrived chan struct{} // a batch of the current epoch has reached a root
	closing chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

// epoch is the batches from one start of the producer to its end. The Sender's mutex guards it.
type epoch struct {
	producer metric.Producer
	backlog  *backlog.Backlog
	store    string
	// ended is set once no batch will be added, and fromSpool if an earlier process made them.
	ended, fromSpool bool
	// refused is set once the root has said that it will never take them.
	refused bool
	reports jobReports
}

func (e *epoch) spansDelivered() uint64 { return e.reports.lastUpTo(e.backlog.Acknowledged()) }

func (e *epoch) delivered() bool { return e.ended && e.backlog.Empty() }

// NewSender starts a new epoch, and connects in the background.
func NewSender(options SenderOptions) (*Sender, error) {
	if err := errors.Join(metric.CheckNodeName(options.Node), options.Upstream.Validate()); err != nil {
		return nil, err
	}
	router, err := newRouter(options.Node, options.Upstream.Addresses, options.Security, options.Dial, options.Log)
	if err != nil {
		return nil, err
	}
	router.boost, router.notify, router.record = options.Boost, options.Notify, options.Record
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{
		router: router, now: options.Now, log: options.Log, delayAcks: options.DelayAcks, excess: options.Excess,
		records: options.Records, schedulerNode: options.SchedulerNode,
		ready: make(chan struct{}, 1), arrived: make(chan struct{}, 1), closing: make(chan struct{}), stop: stop, stopped: make(chan struct{}),
	}
	router.closing = s.closing
	if s.now == nil {
		s.now = time.Now
	}
	s.current = &epoch{
		producer: metric.Producer{Node: options.Node, Cluster: options.Cluster, Epoch: rand.Text(), Started: metric.TimeOf(s.now())},
		backlog:  backlog.New(int(options.Upstream.Buffer)),
	}
	s.unheard = openUnheard(options.StartRecords, s.current.producer, s.log)
	s.spooler = startSpooler(s, options)
	go s.deliverAll(ctx)
	return s, nil
}

// Redirect moves the Sender to other aggregators of the same store, or to other
// credentials. Nothing is lost: what was under way is sent again.
func (s *Sender) Redirect(addresses []Address, security Security) error {
	return s.router.redirect(addresses, security)
}

// InStep reports whether the aggregator can take the batches of all its nodes at
// once. If not, each node is to flush at a moment of its own.
func (s *Sender) InStep() bool { return s.router.inStep.Load() }

// deliverAll delivers the earlier epochs, oldest first, and then this one.
func (s *Sender) deliverAll(ctx context.Context) {
	defer close(s.stopped)
	if s.spooler != nil {
		s.deliverSpooled(ctx)
	}
	s.deliverLostBefore(ctx, s.current)
	ended, recorded := make(chan struct{}), make(chan struct{})
	go s.recordArrival(ended, recorded)
	if err := s.deliver(ctx, s.current); err != nil && ctx.Err() == nil {
		s.log.Error("this node is refused, and delivers nothing until it is restarted", "error", err)
		s.mu.Lock()
		s.current.refused = true
		s.mu.Unlock()
	}
	close(ended)
	select {
	case <-recorded:
	case <-time.After(recordTimeout):
	}
}

// recordArrival takes the current epoch off the list of the unheard. It has a goroutine of its own, so that a slow disk delays no batch.
func (s *Sender) recordArrival(ended <-chan struct{}, recorded chan<- struct{}) {
	defer close(recorded)
	select {
	case <-s.arrived:
	case <-ended:
	}
	s.mu.Lock()
	// The ticks of an epoch that is refused are those of another node.
	isSettled := s.current.backlog.Received() > 0 || s.current.refused
	s.mu.Unlock()
	if isSettled {
		s.unheard.remove(s.current.producer.Epoch)
	}
}

// deliverLostBefore tells the root of the epochs before e that reached neither it nor the spool.
func (s *Sender) deliverLostBefore(ctx context.Context, e *epoch) {
	for _, producer := range s.unheard.before(e.producer.Epoch) {
		if err := s.deliver(ctx, lostEpoch(producer)); err != nil && ctx.Err() != nil {
			return
		}
		s.unheard.remove(producer.Epoch)
	}
}

// deliverSpooled lets no epoch that is refused keep the later ones out.
func (s *Sender) deliverSpooled(ctx context.Context) {
	for _, file := range slices.Clone(s.spooler.earlier) {
		e := s.spooler.load(file)
		if e.backlog.Empty() { // nothing of it can be read, so it counts as lost
			s.spooler.discard(file)
			continue
		}
		s.deliverLostBefore(ctx, e)
		err := s.deliver(ctx, e)
		switch {
		case err == nil:
			s.spooler.discard(file)
		case ctx.Err() != nil:
			return
		case isForeign(err):
			s.spooler.log.Warn("spooled rows are not for this aggregator, and are kept for the next start", "file", file.Name, "error", err)
		default:
			s.spooler.log.Error("spooled rows are refused, and given up", "file", file.Name, "error", err)
			s.spooler.discard(file)
		}
		s.unheard.remove(e.producer.Epoch)
	}
}

func isForeign(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return refused && refusal.Foreign
}

func (s *Sender) deliver(ctx context.Context, e *epoch) error {
	if s.isDelivered(e) {
		return nil
	}
	return s.router.run(ctx, func(ctx context.Context, l *link) error {
		err := (&uplink{Sender: s, epoch: e, link: l}).serve(ctx)
		if e.fromSpool && isForeign(err) {
			return &Refusal{Reason: err.Error(), Foreign: true, Final: true}
		}
		return err
	})
}

// Send queues a table, which the caller may reuse at once. In the steady state
// it allocates nothing.
func (s *Sender) Send(t *metric.Table) error {
	return s.add(func() error { return s.encoder.AddTable(t) })
}

// SendSpan queues the start or the end of a job.
func (s *Sender) SendSpan(span metric.Span) error {
	if err := span.Validate(); err != nil {
		return err
	}
	return s.add(func() error {
		s.current.addSpan(span, &s.encoder)
		return nil
	})
}

// SendGap queues the record of ticks that the producer has not taken.
func (s *Sender) SendGap(gap metric.Gap) error {
	if !gap.From.Valid() || !gap.To.Valid() || gap.To < gap.From || gap.Reason != metric.GapClockStep {
		return fmt.Errorf("a producer cannot report %s from %s to %s", gap.Reason, gap.From, gap.To)
	}
	return s.add(func() error {
		s.encoder.AddGap(gap)
		return nil
	})
}

func (s *Sender) add(encode func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.ended {
		return errSenderClosed
	}
	if err := encode(); err != nil {
		return err
	}
	if s.encoder.Full() {
		s.seal()
	}
	return nil
}

// Flush ends the current batch, if there is one. It does not wait for delivery.
func (s *Sender) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
}

func (s *Sender) seal() {
	if s.encoder.Empty() {
		return
	}
	backlog := s.current.backlog
	overflowed, dropped := backlog.Overflowed(), backlog.DroppedPublished()
	backlog.Add(&s.encoder)
	if !dropped && backlog.DroppedPublished() {
		s.log.Warn("the buffer is full, so the rows that applications and scripts published are being dropped; a gap record will say which")
	}
	if !overflowed && backlog.Overflowed() {
		s.log.Error("the buffer is full, so the oldest rows are being dropped; a gap record will say which")
	}
	wake.Signal(s.ready)
	if s.spooler != nil {
		s.spooler.noteBatch()
	}
}

// Close ends the epoch. It returns when all is acknowledged, or else when ctx
// ends: with an error, unless the rest is in the spool.
func (s *Sender) Close(ctx context.Context) error {
	s.mu.Lock()
	if s.current.ended {
		s.mu.Unlock()
		return errSenderClosed
	}
	s.current.ended = true
	s.seal()
	s.encoder.AddFinal()
	s.seal()
	s.mu.Unlock()
	close(s.closing)

	defer context.AfterFunc(ctx, s.stop)()
	<-s.stopped
	s.stop()
	err := errors.New("there is no spool")
	if s.spooler != nil {
		close(s.spooler.last)
		select {
		case err = <-s.spooler.done:
		case <-time.After(spoolTimeout):
			err = errors.New("the spool does not answer")
		}
	}
	if s.isDelivered(s.current) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("some rows were not acknowledged in time, and %w", err)
	}
	if !s.spooler.eager { // a site that names a spool knows where they are
		s.spooler.log.Info("stopping with undelivered rows, which the spool keeps for the next start")
	}
	return nil
}

// keepingUp reports whether no more batches are unacknowledged than is normal just after
// one was made. The caller holds the lock.
func (s *Sender) keepingUp() bool {
	backlog, usual := s.current.backlog, uint64(1)
	if s.acksUnread {
		usual += maxDelayedBatches
	}
	return backlog.Newest()+1-backlog.Oldest() <= usual && !backlog.Overflowed()
}

func (s *Sender) isDelivered(e *epoch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return e.delivered()
}

// SenderStats is how delivery is going.
type SenderStats struct {
	Connected bool
	// Lag is the age of the latest tick that is durable, or 0 if nothing waits.
	// While acknowledgements are delayed, up to three batches do not count as waiting.
	Lag                       time.Duration
	BufferedBytes, LimitBytes int
	// LostRows counts those that a full buffer has dropped.
	LostRows uint64
}

// Stats describes the current epoch.
func (s *Sender) Stats() SenderStats {
	connected := s.Err() == nil
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog := s.current.backlog
	stats := SenderStats{Connected: connected, BufferedBytes: backlog.Bytes(), LimitBytes: backlog.Limit(), LostRows: backlog.LostRows()}
	if !backlog.Empty() && (!s.acksUnread || !s.keepingUp()) {
		stats.Lag = max(0, metric.TimeOf(s.now()).Sub(max(s.current.producer.Started, backlog.LatestDelivered())))
	}
	return stats
}

// Err says why the way to a root is not open, if it is not.
func (s *Sender) Err() error { return s.router.err() }

func (r *router) err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.link != nil && r.link.openedAt.Load() != nil {
		return nil
	}
	return errors.Join(errors.New("no root has been reached"), r.lastErr)
}
