package backlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"

	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// Restore rebuilds a Backlog from the frames that a Cursor was given, which
// jumped only at first. After an error, it has what came before the fault.
func Restore(limit int, delivered map[string]wire.TablePosition, data []byte) (*Backlog, error) {
	r := restorer{Backlog: New(limit), checker: wire.NewDecoder(&rowcodec.SchemaCache{})}
	maps.Copy(r.delivered, delivered)
	for frames := wire.NewFrameReader(bytes.NewReader(data)); ; {
		frame, err := frames.Next()
		if errors.Is(err, io.EOF) {
			return r.Backlog, nil
		} else if err == nil {
			err = r.take(frame)
		}
		if err != nil {
			return r.Backlog, err
		}
	}
}

type restorer struct {
	*Backlog
	// checker is ahead of the Backlog's own decoder, which may not meet bad bytes.
	checker *wire.Decoder
	begun   bool
}

func (r *restorer) take(frame wire.Frame) error {
	ignore := func(*metric.Table) {}
	if frame.Type == wire.FrameContext && !r.begun {
		if err := r.checker.Restore(frame.Payload, ignore); err != nil {
			return err
		}
		return r.context.Restore(frame.Payload, ignore)
	}
	var b metric.Batch
	if err := r.checker.Decode(frame.Payload, &b, ignore); err != nil {
		return err
	}
	// A stand-in is kept in decoded form, so it must leave the decoder as it was.
	if len(b.Gaps) > 0 && r.Empty() {
		if loss, _ := new(wire.Encoder).AppendBatch(nil, &b); bytes.Equal(loss, frame.Payload) {
			r.lost, r.removed = b, b.Last
			return nil
		}
	}
	if r.Empty() {
		r.removed = b.First - 1
	}
	if frame.Type != wire.FrameBatch || len(b.Gaps) > 0 || b.First != r.Newest()+1 || b.Last != b.First {
		return fmt.Errorf("batch %d cannot follow batch %d", b.First, r.Newest())
	}
	r.begun = true
	r.push(entry{payload: bytes.Clone(frame.Payload)})
	return nil
}
