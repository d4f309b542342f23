package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

func start(t *testing.T, spec Spec) *Process {
	t.Helper()
	p, err := Start(spec)
	testenv.Check(t, err)
	t.Cleanup(p.Close)
	return p
}

func output(t *testing.T, spec Spec) (string, error) {
	t.Helper()
	p := start(t, spec)
	text, err := io.ReadAll(p.Stdout)
	testenv.Check(t, err)
	return string(text), p.Wait()
}

// watchProcess reads a process ID, and returns a function that waits for that
// process to end.
func watchProcess(t *testing.T, output *bufio.Reader) (wait func()) {
	t.Helper()
	var pid int
	_, err := fmt.Fscanln(output, &pid)
	testenv.Check(t, err)
	fd, err := unix.PidfdOpen(pid, 0)
	switch {
	case errors.Is(err, unix.ESRCH):
		return func() {}
	case errors.Is(err, unix.ENOSYS):
		t.Skip("needs Linux 5.3")
	}
	testenv.Check(t, err)
	return func() {
		t.Helper()
		defer unix.Close(fd)
		const patienceMS = 60_000
		ready, err := 0, error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, patienceMS)
		}
		if ready != 1 {
			t.Errorf("process %d lives on (%v)", pid, errors.Join(err, unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)))
		}
	}
}

func TestEnvironmentIsClean(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", "inherited")
	got, err := output(t, Spec{Args: []string{"env"}, Env: []string{"SITE=a b", "LC_ALL=POSIX"}})
	if want := "SITE=a b\nLC_ALL=POSIX\nPATH=" + defaultPath + "\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestOnlyStandardDescriptorsArePassed(t *testing.T) {
	inherited, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 100)
	testenv.Check(t, err)
	defer unix.Close(inherited)
	got, err := output(t, shell(`ls /proc/$$/fd; readlink /proc/$$/fd/0; pwd >/dev/stdout`))
	if want := "0\n1\n2\n/dev/null\n/\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestWaitSaysHowItEnded(t *testing.T) {
	for script, want := range map[string]string{
		`echo warning >&2`: "<nil>",
		`exit 3`:           "exit status 3",
		`kill -TERM $$`:    "ended by SIGTERM",
		`seq 100000 >&2; printf 'no \033driver\n\n' >&2; exit 1`: `exit status 1: "no \x1bdriver"`,
	} {
		if _, err := output(t, shell(script)); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", script, err, want)
		}
	}
}

func TestCloseKillsTheGroup(t *testing.T) {
	p := start(t, shell(`trap '' TERM HUP; sleep 3600 & echo $!; wait`))
	gone := watchProcess(t, bufio.NewReader(p.Stdout))
	p.Close()
	gone()
	if err := p.Wait(); fmt.Sprint(err) != "ended by SIGKILL" {
		t.Errorf("got %v", err)
	}
}

func TestExitKillsTheGroup(t *testing.T) {
	p := start(t, shell(`sleep 3600 & echo $!`))
	watchProcess(t, bufio.NewReader(p.Stdout))()
	testenv.Check(t, p.Wait())
}

func TestUnusablePrograms(t *testing.T) {
	plain := filepath.Join(openDir(t), "plain")
	testenv.Check(t, os.WriteFile(plain, nil, 0o644))
	for _, program := range []string{"no-such-program", plain + "-not"} {
		if _, err := Start(Spec{Args: []string{program}}); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s: got %v, want absent", program, err)
		}
		// A node with no nvidia-smi is not to be told how to run one.
		if _, err := Start(Spec{Args: []string{program}, User: "no-such-user"}); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s, which could not be confined: got %v, want absent", program, err)
		}
	}
	var blocked *source.BlockedError
	if err := Check(Spec{Args: []string{plain}}); !errors.As(err, &blocked) || !strings.Contains(blocked.Fix, "chmod") {
		t.Errorf("got %v, want blocked", err)
	}
	if err := Check(Spec{}); err == nil {
		t.Error("an empty command was accepted")
	}
}

func TestLookupUser(t *testing.T) {
	const passwd = "root:x:0:0::/:/bin/sh\nshort:x\nmon:x:990:985::/:/bin/false\n"
	for name, want := range map[string]string{
		"mon": "990:985", "nobody": "65534:65534", "7:8": "7:8",
		"short": "", "mo": "", "7:": "", "-1:5": "", "4294967295:5": "",
	} {
		got := ""
		if user, err := lookupUser(name, passwd); err == nil {
			got = fmt.Sprintf("%d:%d", user.Uid, user.Gid)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestPossibleAliases(t *testing.T) {
	got := possibleAliases("/etc/strobe/k", []mountinfo.Mount{
		{Superblock: "8:1", Subtree: "/", Point: "/"},
		{Superblock: "8:2", Subtree: "/", Point: "/srv"},
		{Superblock: "8:2", Subtree: "/keys", Point: "/etc/strobe"},
		{Superblock: "8:2", Subtree: "/keys/k", Point: "/run/a b"},
		{Superblock: "8:2", Subtree: "/key", Point: "/opt"},
	})
	slices.Sort(got)
	if want := []string{"/etc/strobe/k", "/run/a b", "/srv/keys/k"}; !slices.Equal(slices.Compact(got), want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzPasswd(f *testing.F) {
	f.Add("mon", "mon:x:990:985::/:/bin/false\n")
	f.Fuzz(func(t *testing.T, name, content string) {
		if user, err := lookupUser(name, content); (user == nil) == (err == nil) {
			t.Errorf("got %v and %v", user, err)
		}
	})
}
