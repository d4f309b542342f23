// Package aggregate is the root of the tree: it takes batches from nodes,
// commits them to a store, and acknowledges them.
package aggregate

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"strobe/store"
	"strobe/transport"
)

// closeTimeout bounds the writing of Parquet and CSV at a stop. What it cuts
// short is safe in the journal.
const closeTimeout = 20 * time.Second

// Run is `strobe aggregate`: it serves until ctx ends, and then writes out what it holds.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	// The port comes first, so that a failure here leaves no new store behind.
	listener, err := transport.Listen(ctx, config.Aggregator.Listen, config.Security)
	if err != nil {
		return err
	}
	defer listener.Close()
	if config.Store.Formats == nil {
		config.Store.Formats = []store.Format{store.Parquet}
	}
	writer, err := store.Open(config.Store, log)
	if err != nil {
		return err
	}
	receiver, err := transport.NewReceiver(NewRoot(writer), config.Security, log)
	if err == nil {
		host, _ := os.Hostname()
		log.Info("listening", "aggregator", cmp.Or(config.Aggregator.Name, host), "address", listener.Addr().String(),
			"store", config.Store.Dir, "tls", config.Security.KeyFile != "")
		receiver.Serve(ctx, listener)
	}

	closeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	closeErr := writer.Close(closeCtx)
	if errors.Is(closeErr, context.DeadlineExceeded) {
		log.Warn("the rest of the journal will be written out after the next start")
		return err
	}
	return errors.Join(err, closeErr)
}
