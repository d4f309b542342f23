// Package hostname tells what this host is called.
package hostname

import (
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"strobe/internal/wake"
)

// Short returns the host's name without its domain. Until boot has set one, it is "localhost".
func Short() string {
	host, _ := os.Hostname()
	if short, _, _ := strings.Cut(host, "."); short != "" && short != "(none)" {
		return short
	}
	return Unset
}

// Unset is the name of a host that has been given none.
const Unset = "localhost"

// lookEvery is for a kernel that does not report changes.
const lookEvery = 5 * time.Second

// Changes signals at once, and then whenever the host may have got another name, until ctx ends.
func Changes(ctx context.Context) <-chan struct{} {
	changes := make(chan struct{}, 1)
	signal := func() { wake.Signal(changes) }
	go func() {
		follow(ctx, signal)
		for wake.Sleep(ctx, lookEvery) {
			signal()
		}
	}()
	return changes
}

// follow returns when ctx ends, or if the kernel's file cannot be polled.
func follow(ctx context.Context, changed func()) {
	file, err := os.OpenFile("/proc/sys/kernel/hostname", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) (done bool) {
			changed()
			return false
		})
	}
}
