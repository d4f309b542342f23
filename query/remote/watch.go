package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/query"
	"strobe/query/follow"
	"strobe/query/remote/wire"
)

const (
	// longestSilence is well above a server's longest pause between polls.
	longestSilence = 90 * time.Second
	longestOutage  = 10 * time.Minute
	firstRetry     = 250 * time.Millisecond
	slowestRetry   = 5 * time.Second
)

// Watch implements query.Service. Once the server has answered, it connects again after each break.
func (c *Client) Watch(ctx context.Context, q query.WatchQuery, emit func(query.Update) error) error {
	w := &watch{client: c, q: q, emit: emit, watermarks: follow.Watermarks{}}
	for pause, reported := firstRetry, (time.Time{}); ; pause = min(2*pause, slowestRetry) {
		mayRetry, err := w.connect(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case !mayRetry || w.lastContact.IsZero():
			return err
		case !w.lastContact.Equal(reported):
			pause, reported = firstRetry, w.lastContact
			if err := emit(query.Update{Interrupted: err}); err != nil {
				return err
			}
		case time.Since(w.lastContact) > longestOutage:
			return fmt.Errorf("gave up after %s: %w", longestOutage, err)
		}
		wake.Sleep(ctx, pause)
	}
}

// watch is what outlasts a connection.
type watch struct {
	client      *Client
	q           query.WatchQuery
	emit        func(query.Update) error
	watermarks  follow.Watermarks
	lastContact time.Time
}

func (w *watch) connect(ctx context.Context) (mayRetry bool, _ error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(longestSilence, func() { cancel(fmt.Errorf("it was silent for %s", longestSilence)) })
	defer silence.Stop()
	body, err := w.client.open(ctx, http.MethodGet, "watch", w.q)
	if err != nil {
		refusal, refused := errors.AsType[*wire.Error](err)
		return !refused || refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable, err
	}
	defer body.Close()
	var schema *metric.Schema
	for lines := json.NewDecoder(body); ; silence.Reset(longestSilence) {
		var line struct {
			wire.WatchLine
			wire.Failure
		}
		if err := lines.Decode(&line); err != nil {
			return true, fmt.Errorf("lost %s: %w", w.client.base, err)
		}
		silence.Stop() // whoever takes the rows may be slow
		switch {
		case line.Error != "":
			return false, errors.New(line.Error)
		case line.End:
			return false, nil
		case line.Schema != nil:
			schema = line.Schema
		case line.Series != nil:
			err = w.emitSeries(line.Series, schema)
		case line.Resume != 0:
			err = w.advance(line.Resume)
		}
		w.lastContact = time.Now()
		if err != nil {
			return false, err
		}
	}
}

func (w *watch) emitSeries(encoded *wire.Series, schema *metric.Schema) error {
	series, err := encoded.Decode(schema)
	if err != nil {
		return w.client.unreadable(err)
	}
	series = w.watermarks.Advance(series)
	if series.Len() == 0 {
		return nil
	}
	return w.emit(query.Update{Series: series})
}

func (w *watch) advance(resume metric.Time) error {
	if resume > w.q.From {
		w.watermarks.Prune(resume)
	}
	w.q.From, w.q.Margin = resume, 0
	return w.emit(query.Update{Resume: resume})
}
