package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
)

const (
	daemonVariable = "STROBE_TEST_DAEMON"
	serviceID      = 54321
	keyText        = "the cluster key"
)

// daemon is a process that stands in for strobed: it runs one command and
// prints what comes of that.
type daemon struct {
	Spec Spec
	// Bind is a directory and a second place at which to mount it.
	Bind []string
	// NoLandlock makes the kernel answer as one without it does.
	NoLandlock bool
	// Lacks is a set of capabilities that root has to do without.
	Lacks uint32
	// Service makes it an ordinary user with ambient capabilities.
	Service bool
}

func TestMain(m *testing.M) {
	text := os.Getenv(daemonVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var d daemon
	err := json.Unmarshal([]byte(text), &d)
	if err == nil {
		err = d.main()
	}
	var blocked *source.BlockedError
	if errors.As(err, &blocked) {
		fmt.Println("blocked:", err)
	} else if err != nil {
		fmt.Println("failed:", err)
	}
}

func (d daemon) main() error {
	if d.NoLandlock || d.Lacks != 0 {
		result := make(chan error)
		onDisposableThread(func() { result <- d.restartRestricted() })
		return <-result
	}
	for _, path := range d.Spec.Secrets {
		if _, err := os.ReadFile(path); err != nil {
			return fmt.Errorf("the daemon itself: %w", err)
		}
	}
	if d.Bind != nil {
		if err := unix.Mount(d.Bind[0], d.Bind[1], "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	p, err := Start(d.Spec)
	if err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, p.Stdout)
	return errors.Join(err, p.Wait())
}

// restartRestricted goes through exec, so that the restrictions of one thread
// become those of all.
func (d daemon) restartRestricted() error {
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if d.NoLandlock {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
			return errno
		}
	}
	for capability := range uintptr(32) {
		if d.Lacks&(1<<capability) != 0 {
			err = errors.Join(err, unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0))
		}
	}
	if err != nil {
		return err
	}
	d.NoLandlock, d.Lacks = false, 0
	return syscall.Exec("/proc/self/exe", os.Args, d.environment())
}

func (d daemon) environment() []string {
	text, _ := json.Marshal(d)
	return []string{daemonVariable + "=" + string(text), "GOCOVERDIR=" + os.TempDir(), "GORACE=atexit_sleep_ms=0"}
}

func (d daemon) command(t *testing.T) *exec.Cmd {
	t.Helper()
	testenv.Root(t)
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = d.environment(), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential:  &syscall.Credential{Groups: []uint32{0, 7}},
		AmbientCaps: []uintptr{unix.CAP_DAC_READ_SEARCH},
	}
	if d.Service {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: serviceID, Gid: serviceID}
	}
	if d.Bind != nil {
		cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, unix.CAP_SYS_ADMIN)
	}
	return cmd
}

// run returns what the daemon prints for a shell script.
func (d daemon) run(t *testing.T, script string, args ...string) string {
	t.Helper()
	d.Spec.Args = shell(script, args...).Args
	output, err := d.command(t).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(output))
}

func shell(script string, args ...string) Spec {
	return Spec{Args: append([]string{"sh", "-c", script, "sh"}, args...)}
}

// openDir returns a directory that any user may write to.
func openDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	testenv.Check(t, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o777))
	return dir
}

// writeKey makes a key, and beside it a file named "other" that anyone may read.
func writeKey(t *testing.T, owner int, mode os.FileMode) string {
	t.Helper()
	testenv.Root(t)
	key := filepath.Join(openDir(t), "cluster.key")
	other := filepath.Join(filepath.Dir(key), "other")
	testenv.Check(t, os.WriteFile(key, []byte(keyText), mode), os.Chmod(key, mode), os.Chown(key, owner, 0),
		os.WriteFile(other, []byte("other"), 0o644), os.Chmod(other, 0o644))
	return key
}

func needLandlock(t *testing.T) {
	t.Helper()
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno != 0 {
		t.Skip("needs a kernel with Landlock")
	}
}
