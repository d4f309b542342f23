package backlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"strobe/internal/rowcodec"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// Restorer rebuilds a Backlog from the frames that one Cursor was given.
type Restorer struct {
	*Backlog
	// checker is ahead of the Backlog's own decoder, which may not meet bad bytes.
	checker *wire.Decoder
}

// NewRestorer returns a Restorer of an empty Backlog.
func NewRestorer(limit int) *Restorer {
	return &Restorer{Backlog: New(limit), checker: wire.NewDecoder(&rowcodec.SchemaCache{})}
}

// Feed takes what one call of AppendFrames gave. After an error, the Backlog
// has what came before the fault.
func (r *Restorer) Feed(data []byte) error {
	frames, jumped := wire.NewFrameReader(bytes.NewReader(data)), false
	// The cursor jumps when the batches before it have left, one way or the other.
	jump := func() {
		if !jumped {
			r.Backlog, jumped = New(r.limit), true
		}
	}
	for {
		frame, err := frames.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var b metric.Batch
		ignore := func(*metric.Table) {}
		if frame.Type == wire.FrameContext {
			jump()
			err = errors.Join(r.checker.Restore(frame.Payload, ignore), r.context.Restore(frame.Payload, ignore))
		} else {
			err = r.checker.Decode(frame.Payload, &b, ignore)
		}
		switch {
		case err != nil:
			return err
		case frame.Type == wire.FrameContext:
		case len(b.Gaps) > 0:
			jump()
			r.lost, r.left = b, b.Last
		case r.Empty():
			r.left = b.First - 1
			fallthrough
		case b.First == r.Newest()+1:
			r.push(entry{payload: bytes.Clone(frame.Payload)})
		default:
			return fmt.Errorf("batch %d follows batch %d", b.First, r.Newest())
		}
	}
}
