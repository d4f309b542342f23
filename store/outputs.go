package store

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/store/internal/clickhouse"
	"strobe/store/internal/feed"
	"strobe/store/internal/remotewrite"
)

// Outputs configures what is fed from the journal besides the store's own files.
type Outputs struct {
	ClickHouse  *ClickHouse   `toml:"clickhouse"`
	RemoteWrite []RemoteWrite `toml:"remote_write"`
}

// ClickHouse is the [store.clickhouse] section.
type ClickHouse = clickhouse.Config

// RemoteWrite is a [[store.remote_write]] section.
type RemoteWrite = remotewrite.Config

// validateOutputs leaves each section to its own Validate.
func (o *Outputs) validateOutputs() error {
	for i, config := range o.RemoteWrite {
		if slices.ContainsFunc(o.RemoteWrite[:i], func(other RemoteWrite) bool { return other.Name == config.Name }) {
			return tomlconf.InvalidIn("remote_write", i, "name", "must be set, and differ from those of the other remote writes")
		}
	}
	return nil
}

// outsideOutputs returns those that are configured.
func (w *Writer) outsideOutputs() (outputs []outsideOutput) {
	if config := w.config.ClickHouse; config != nil {
		outputs = append(outputs, w.fed("clickhouse", config.Backlog(), func() (feed.Sink, error) {
			client, err := clickhouse.NewClient(*config)
			return clickhouse.NewSink(client, clickhouse.Origin{ID: w.id, Now: w.running()}), err
		}))
	}
	for _, config := range w.config.RemoteWrite {
		name, dropped := "remote_write", new(atomic.Uint64)
		if config.Name != "" {
			name += "_" + config.Name
		}
		o := w.fed(name, config.Backlog(), func() (feed.Sink, error) {
			return remotewrite.NewSink(config, w.log.With("output", name), dropped)
		})
		o.dropped = dropped
		outputs = append(outputs, o)
	}
	return outputs
}

// running returns a function that gives the store's cluster, once it has one, and the spans that are open.
func (w *Writer) running() func() (string, []metric.Span) {
	var cluster string
	if m, err := readManifest(w.dir); err == nil { // the archive reports its damage
		cluster = m.Cluster
	}
	return func() (string, []metric.Span) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if cluster == "" {
			for _, position := range w.ledger.Positions() {
				cluster = cmp.Or(cluster, position.Cluster)
			}
		}
		return cluster, w.ledger.OpenSpans()
	}
}

// fed keeps its follower through errors, since that knows what its sink still holds.
func (w *Writer) fed(name string, maxBacklog int64, newSink func() (feed.Sink, error)) outsideOutput {
	var follower *feed.Follower
	return outsideOutput{name: name, maxBacklog: maxBacklog, open: func(ctx context.Context) (output, error) {
		if follower == nil {
			sink, err := newSink()
			if err != nil {
				return nil, err
			}
			if follower, err = feed.Open(w.dir, name, sink); err != nil {
				return nil, err
			}
		}
		return fedOutput{follower, ctx, w}, nil
	}}
}

type fedOutput struct {
	*feed.Follower
	ctx    context.Context
	writer *Writer
}

// Follow rests afterwards, since databases want few and large writes.
func (o fedOutput) Follow(segment uint64, size int64) error {
	err := o.Follower.Follow(o.ctx, segment, size)
	if err == nil {
		o.writer.sleep(800 * time.Millisecond)
	}
	return err
}
