// Package process runs other programs, which may hang or print without end.
package process

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

// Command returns a command that is killed when ctx ends, and its children with it: it is often a site's script.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Output keeps the first Limit bytes that are written to it, and calls any Overflow when more come.
type Output struct {
	Data     []byte
	Limit    int
	Overflow func()
}

func (o *Output) Write(p []byte) (int, error) {
	room := o.Limit - len(o.Data)
	o.Data = append(o.Data, p[:min(room, len(p))]...)
	if len(p) > room && o.Overflow != nil {
		o.Overflow()
	}
	return len(p), nil
}
