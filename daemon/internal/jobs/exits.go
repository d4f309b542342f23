package jobs

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/wake"
	"strobe/samplers/cgroups"
)

// readAtExits reads a job's cgroups each time the oldest process of a step exits,
// until ctx ends. That is the earliest sign that they are about to be removed,
// and in version 1 the only one that comes before an OOM kill's count has gone.
func (f *Finder) readAtExits(ctx context.Context, job string, group cgroups.Group) {
	const firstPause, longestPause = time.Millisecond, 10 * time.Second
	// The pause grows, as a step may stay empty or have processes that come and go.
	for pause := firstPause; ; pause = min(pause+pause/16, longestPause) {
		if oldest, ok := f.oldestProcess(group); ok {
			if err := awaitExit(ctx, oldest.PID); err != nil && !errors.Is(err, unix.ESRCH) {
				return // Linux before 5.3 cannot tell
			}
			f.readNow(job)
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
	}
}

func (f *Finder) oldestProcess(group cgroups.Group) (oldest cgroups.Process, found bool) {
	pids := group.PIDs()
	for _, pid := range pids[:min(len(pids), maxProcesses)] {
		// A task has the name of its step daemon until it starts its program.
		if p, ok := f.Tree.Process(pid); ok && !p.IsLauncher() && (!found || p.Started < oldest.Started) {
			oldest, found = p, true
		}
	}
	return oldest, found
}

func awaitExit(ctx context.Context, pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
}
