// Package systemd tells the service manager how a program is doing. With no
// manager, it does nothing.
package systemd

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Ready says that the program has started or reloaded, with the line that
// `systemctl status` is to show.
func Ready(status string) {
	notify(daemon.SdNotifyReady + "\nSTATUS=" + strings.Join(strings.Fields(status), " "))
}

// Stopping says that the program is on its way out.
func Stopping() { notify(daemon.SdNotifyStopping) }

func notify(state string) {
	_, _ = daemon.SdNotify(false, state) // a manager that does not hear will act on that
}

// Watchdog feeds the manager's watchdog until ctx ends, for as long as progressing
// reports no error. That gets a context which ends when the next feed is due.
func Watchdog(ctx context.Context, progressing func(context.Context) error, log *slog.Logger) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	period := limit / 4
	for ticker := time.NewTicker(period); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		checkCtx, cancel := context.WithTimeout(ctx, period)
		err := progressing(checkCtx)
		cancel()
		if err == nil {
			notify(daemon.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			log.Error("work is not progressing; systemd restarts this program if that lasts", "error", err, "limit", limit)
		}
	}
}
