package systemd

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
)

func TestWatchdogIsFedOnlyForProgress(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notify")
	manager, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "4000")

	ctx, stop := context.WithCancel(t.Context())
	checks := 0
	Watchdog(ctx, func(context.Context) error {
		checks++
		if checks == 2 {
			return nil
		}
		if checks == 5 {
			stop()
		}
		return errors.New("stuck")
	}, slog.New(slog.DiscardHandler))
	Ready("two\nlines")

	for _, want := range []string{"WATCHDOG=1", "READY=1\nSTATUS=two lines"} {
		message := make([]byte, 100)
		if n, _, err := manager.ReadFrom(message); err != nil || string(message[:n]) != want {
			t.Fatalf("got %q, %v; want %q", message[:n], err, want)
		}
	}
}
