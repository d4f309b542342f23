package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"time"

	"strobe/web/internal/admission"
	"strobe/web/internal/route"
)

// chunkBytes is how much is written under one deadline, and how much of a stream is made in one slot.
const chunkBytes = 256 << 10

// response buffers the body of a successful request until it is whole or fills a chunk.
type response struct {
	w           http.ResponseWriter
	ticket      *admission.Ticket
	pending     bytes.Buffer
	begun, gone bool
}

func (r *response) releaseSlot() bool { return r.ticket != nil && r.ticket.Release() }

func (r *response) add(value any) error {
	header := r.w.Header()
	switch value := value.(type) {
	case route.File:
		header.Set("Content-Type", value.ContentType)
		if value.Name != "" {
			header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": value.Name}))
		}
		r.pending.Write(value.Body)
		return nil
	case loggedOut:
		http.SetCookie(r.w, value.cookie)
	}
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", route.JSON)
	}
	return json.NewEncoder(&r.pending).Encode(value)
}

// addLine adds to a stream, and writes that once it fills a chunk.
func (r *response) addLine(ctx context.Context, line any) error {
	if err := r.add(line); err != nil || r.pending.Len() < chunkBytes {
		return err
	}
	// A slow reader must not hold a slot.
	hadSlot := r.releaseSlot()
	if err := r.write(); err != nil || !hadSlot {
		return err
	}
	return r.ticket.Acquire(ctx)
}

// errGone means that the client has stopped reading.
var errGone = errors.New("the client has gone")

func (r *response) write() error {
	if r.gone {
		return errGone
	}
	r.begun = true
	for r.pending.Len() > 0 {
		r.extendDeadline()
		if _, err := r.w.Write(r.pending.Next(chunkBytes)); err != nil {
			r.gone = true
			return errGone
		}
	}
	r.extendDeadline() // for what the server has buffered
	return nil
}

func (r *response) flush() error {
	if r.write() != nil || http.NewResponseController(r.w).Flush() != nil {
		return errGone
	}
	return nil
}

func (r *response) extendDeadline() {
	// If that fails, so will the write.
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

func (r *response) finish() {
	r.releaseSlot()
	_ = r.write() // there is nobody left to tell
}
