package transport

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"strobe/metric"
	"strobe/transport/internal/backlog"
	"strobe/transport/internal/wire"
)

var errSenderClosed = errors.New("the sender is closed")

// SenderOptions configures a Sender.
type SenderOptions struct {
	Node, Cluster string
	Upstream      Upstream
	Security      Security
	Log           *slog.Logger
	// Dial replaces TCP, if it is set.
	Dial DialFunc
}

// Sender is one epoch of a producer. It gathers tables and spans into a batch
// until Flush, and keeps each batch until a root has made it durable.
// Its methods are safe for concurrent use, and only Close waits for the network.
type Sender struct {
	producer  metric.Producer
	addresses []Address
	dial      DialFunc
	tls       *tls.Config
	log       *slog.Logger

	mu      sync.Mutex
	encoder wire.Encoder
	backlog *backlog.Backlog
	store   string
	closed  bool

	ready   chan struct{} // there may be something to write
	closing chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

// NewSender starts a new epoch, and connects in the background.
func NewSender(options SenderOptions) (*Sender, error) {
	if err := errors.Join(metric.CheckNodeName(options.Node), options.Upstream.Validate()); err != nil {
		return nil, err
	}
	config, err := options.Security.tlsConfig()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Sender{
		producer: metric.Producer{
			Node: options.Node, Cluster: options.Cluster, Epoch: rand.Text(), Started: metric.TimeOf(time.Now()),
		},
		addresses: options.Upstream.Addresses,
		dial:      options.Dial,
		tls:       config,
		log:       options.Log,
		backlog:   backlog.New(int(options.Upstream.Buffer)),
		ready:     make(chan struct{}, 1),
		closing:   make(chan struct{}),
		stop:      stop,
		stopped:   make(chan struct{}),
	}
	if s.dial == nil {
		s.dial = options.Security.dialTCP
	}
	go s.deliver(ctx)
	return s, nil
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
		s.encoder.AddSpan(span)
		return nil
	})
}

func (s *Sender) add(encode func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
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
	overflowed := s.backlog.Overflowed()
	s.backlog.Add(&s.encoder)
	if !overflowed && s.backlog.Overflowed() {
		s.log.Error("the buffer is full, so the oldest rows are being dropped; a gap record will say which")
	}
	signal(s.ready)
}

// Close ends the epoch. It returns when all is acknowledged, or with an error
// when ctx ends first.
func (s *Sender) Close(ctx context.Context) error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		s.encoder.AddFinal()
		s.seal()
		close(s.closing)
	}
	s.mu.Unlock()

	defer context.AfterFunc(ctx, s.stop)()
	<-s.stopped
	s.stop()
	if !s.finished() {
		return fmt.Errorf("some rows were not acknowledged before the time was up: %w", ctx.Err())
	}
	return nil
}

func (s *Sender) finished() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed && s.backlog.Empty()
}

// signal wakes the goroutine that waits on a channel of capacity one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
