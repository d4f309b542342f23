package accounting

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	maxOutputBytes  = 128 << 20
	maxMessageBytes = 512
)

var (
	errTooLong = fmt.Errorf("it printed more than %d MiB", maxOutputBytes>>20)
	errTooSlow = errors.New("it did not answer")
)

// boundedBuffer keeps the first bytes that are written to it.
type boundedBuffer struct {
	data     []byte
	limit    int
	overflow func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	room := b.limit - len(b.data)
	b.data = append(b.data, p[:min(room, len(p))]...)
	if len(p) > room && b.overflow != nil {
		b.overflow()
	}
	return len(p), nil
}

// output runs a program, with no shell, and returns all that it printed or an error.
func output(ctx context.Context, timeout time.Duration, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx, stop := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w in %s", errTooSlow, timeout))
	defer stop()
	stdout := &boundedBuffer{limit: maxOutputBytes, overflow: func() { cancel(errTooLong) }}
	stderr := &boundedBuffer{limit: maxMessageBytes}

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, time.Second
	// These variables would change which jobs are printed, and how.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SACCT_") || strings.HasPrefix(variable, "SQUEUE_") || strings.HasPrefix(variable, "SLURM_CLUSTERS=")
	})
	cmd.Env = append(cmd.Env, "TZ=UTC", "LC_ALL=C", "SLURM_TIME_FORMAT=%s")
	// Sites wrap these commands in scripts, whose children must end with them.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", program, context.Cause(ctx))
	} else if message := bytes.TrimSpace(stderr.data); err != nil && len(message) > 0 {
		return nil, fmt.Errorf("%s: %w: %s", program, err, message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return stdout.data, nil
}
