package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"time"

	"strobe/web/internal/route"
	"strobe/web/internal/turns"
)

// chunkBytes is how much is written under one deadline, and how much of a stream is made in one turn.
const chunkBytes = 256 << 10

// answer is the body of a success, which is held back until it is whole or fills a chunk.
type answer struct {
	w           http.ResponseWriter
	ticket      *turns.Ticket
	pending     bytes.Buffer
	begun, gone bool
}

func (a *answer) pause() bool { return a.ticket != nil && a.ticket.Pause() }

func (a *answer) add(value any) error {
	header := a.w.Header()
	switch value := value.(type) {
	case route.File:
		header.Set("Content-Type", value.ContentType)
		if value.Name != "" {
			header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": value.Name}))
		}
		a.pending.Write(value.Body)
		return nil
	case loggedOut:
		http.SetCookie(a.w, value.cookie)
	}
	if header.Get("Content-Type") == "" {
		header.Set("Content-Type", route.JSON)
	}
	return json.NewEncoder(&a.pending).Encode(value)
}

// addLine adds to a stream, and writes that once it fills a chunk.
func (a *answer) addLine(ctx context.Context, line any) error {
	if err := a.add(line); err != nil || a.pending.Len() < chunkBytes {
		return err
	}
	// A slow reader must not hold a turn.
	working := a.pause()
	if err := a.write(); err != nil || !working {
		return err
	}
	return a.ticket.Work(ctx)
}

// errGone means that the client has stopped reading.
var errGone = errors.New("the client has gone")

func (a *answer) write() error {
	if a.gone {
		return errGone
	}
	a.begun = true
	for a.extend(); a.pending.Len() > 0; a.extend() {
		if _, err := a.w.Write(a.pending.Next(chunkBytes)); err != nil {
			a.gone = true
			return errGone
		}
	}
	return nil
}

func (a *answer) flush() error {
	if a.write() != nil || http.NewResponseController(a.w).Flush() != nil {
		return errGone
	}
	return nil
}

func (a *answer) extend() {
	// If that fails, so will the write.
	_ = http.NewResponseController(a.w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

func (a *answer) finish() {
	a.pause()
	_ = a.write() // there is nobody left to tell
}
