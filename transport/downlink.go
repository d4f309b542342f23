package transport

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"strobe/metric"
	"strobe/transport/internal/wire"
)

const maxStreams = 1 << 16

// downlink is one connection of a Receiver. One goroutine reads and feeds the
// sink; another writes, so that a slow peer never holds up a commit.
type downlink struct {
	*Receiver
	conn    net.Conn
	log     *slog.Logger
	streams map[uint32]*stream

	mu sync.Mutex
	// out holds answers, and acks the acknowledgements, that are yet to be written.
	out  []byte
	acks map[uint32]uint64
	// owed holds the last batch of each stream that awaits acknowledgement.
	owed  map[uint32]uint64
	ready chan struct{}
}

type stream struct {
	producer metric.Producer
	session  Session
	decoder  *wire.Decoder
}

func newDownlink(r *Receiver, conn net.Conn, log *slog.Logger) *downlink {
	return &downlink{
		Receiver: r, conn: conn, log: log, streams: map[uint32]*stream{},
		acks: map[uint32]uint64{}, owed: map[uint32]uint64{}, ready: make(chan struct{}, 1),
	}
}

func (d *downlink) serve(ctx context.Context, hangUp context.CancelCauseFunc) error {
	written := make(chan struct{})
	go func() {
		defer close(written)
		hangUp(d.write(ctx))
	}()
	hangUp(d.read(ctx))
	for _, s := range d.streams {
		s.session.Close()
	}
	<-written
	return context.Cause(ctx)
}

func (d *downlink) read(ctx context.Context) error {
	frames := wire.NewFrameReader(bufio.NewReaderSize(d.conn, 2048))
	for {
		frame, err := frames.Next()
		if err != nil {
			return err
		}
		s := d.streams[frame.Stream]
		switch {
		case frame.Type == wire.FrameOpen && s == nil:
			err = d.open(frame)
		case frame.Type == wire.FrameContext && s != nil:
			err = s.decoder.Restore(frame.Payload)
		case frame.Type == wire.FrameBatch && s != nil:
			err = d.appendBatch(ctx, s, frame)
		default:
			err = fmt.Errorf("unexpected frame of type %d on stream %d", frame.Type, frame.Stream)
		}
		if err != nil && s != nil {
			return fmt.Errorf("node %s: %w", s.producer.Node, err)
		} else if err != nil {
			return err
		}
	}
}

func (d *downlink) open(frame wire.Frame) error {
	var request wire.Open
	if err := json.Unmarshal(frame.Payload, &request); err != nil {
		return fmt.Errorf("a bad request to open a stream: %w", err)
	}
	id, s := frame.Stream, &stream{producer: request.Producer, decoder: wire.NewDecoder(&d.schemas)}
	answer := wire.Opened{Store: d.sink.StoreID()}
	err := errors.Join(checkProducer(s.producer), checkStore(request.Store, answer.Store))
	if len(d.streams) >= maxStreams {
		err = fmt.Errorf("a connection may carry %d producers", maxStreams)
	}
	if err == nil {
		s.session, answer.Acknowledged, err = d.sink.Open(s.producer, func(seq uint64) { d.acknowledge(id, seq) })
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	defer signal(d.ready)
	if len(d.out) > wire.MaxDataBytes && err != nil {
		return errors.New("the peer does not read its answers")
	}
	if err != nil {
		d.log.Warn("refused a node", "node", fmt.Sprintf("%.140s", s.producer.Node), "error", err)
		d.out = wire.AppendFrame(d.out, wire.FrameRefused, id, []byte(err.Error()))
		return nil
	}
	d.log.Info("node connected", "node", s.producer.Node, "resumes_after", answer.Acknowledged)
	d.streams[id] = s
	d.out = wire.AppendJSONFrame(d.out, wire.FrameOpened, id, answer)
	return d.conn.SetReadDeadline(time.Time{})
}

func checkProducer(p metric.Producer) error {
	if err := metric.CheckNodeName(p.Node); err != nil {
		return err
	}
	if p.Epoch == "" || len(p.Epoch) > 64 {
		return errors.New("an epoch must have 1 to 64 bytes")
	}
	if p.Cluster == "" {
		return nil
	}
	return metric.CheckClusterName(p.Cluster)
}

func (d *downlink) appendBatch(ctx context.Context, s *stream, frame wire.Frame) error {
	b := d.batches.Get().(*metric.Batch)
	defer d.batches.Put(b)
	if err := s.decoder.Decode(frame.Payload, b, b.AddTable); err != nil {
		return err
	}
	for _, span := range b.Spans {
		if span.Node != s.producer.Node {
			return fmt.Errorf("reported a job for node %s", span.Node)
		}
	}
	d.mu.Lock()
	d.owed[frame.Stream] = b.Last
	d.mu.Unlock()
	return s.session.Append(ctx, b)
}

func (d *downlink) acknowledge(stream uint32, seq uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.acks[stream] = max(d.acks[stream], seq)
	if d.owed[stream] <= seq {
		delete(d.owed, stream)
	}
	signal(d.ready)
}

func (d *downlink) write(ctx context.Context) error {
	busy := time.NewTicker(busyEvery)
	defer busy.Stop()
	var out []byte
	for {
		sayBusy := false
		select {
		case <-d.ready:
		case <-busy.C:
			sayBusy = true
		case <-ctx.Done():
			return nil
		}
		if out = d.takeFrames(out[:0], sayBusy); len(out) == 0 {
			continue
		}
		busy.Reset(busyEvery)
		if err := d.conn.SetWriteDeadline(time.Now().Add(silenceLimit)); err != nil {
			return err
		}
		if _, err := d.conn.Write(out); err != nil {
			return err
		}
	}
}

func (d *downlink) takeFrames(out []byte, sayBusy bool) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	out, d.out = append(out, d.out...), nil
	for stream, seq := range d.acks {
		out = wire.AppendAck(out, stream, seq)
	}
	clear(d.acks)
	if sayBusy && len(d.owed) > 0 {
		out = wire.AppendFrame(out, wire.FrameBusy, 0, nil)
	}
	return out
}
