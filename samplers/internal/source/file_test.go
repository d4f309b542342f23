package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
)

// replaceFile puts a new file at path, as careful writers do.
func replaceFile(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path+".new", []byte(content), 0o644), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

// expectRead also checks that reading again allocates nothing.
func expectRead(t *testing.T, f *File, want string, wantErr error) {
	t.Helper()
	if got, err := f.Read(); string(got) != want || !errors.Is(err, wantErr) {
		t.Errorf("%s: got %.60q, %v; want %.60q, %v", f.Path(), got, err, want, wantErr)
	}
	if allocs := testing.AllocsPerRun(5, func() { _, _ = f.Read() }); allocs != 0 {
		t.Errorf("%s: a read allocates %v times", f.Path(), allocs)
	}
}

func TestFileFollowsItsPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	f := NewFile(path)
	expectRead(t, f, "", fs.ErrNotExist)
	for _, size := range []int{1, 63, 64, 65, 100_000, 4096, 0} {
		content := strings.Repeat("x", size)
		replaceFile(t, path, content)
		expectRead(t, f, content, nil)
	}
	if f.fd >= 0 {
		t.Error("an ordinary file was left open")
	}
}

func TestFileThatCannotBeRead(t *testing.T) {
	dir := t.TempDir()
	fifo := filepath.Join(dir, "fifo")
	if err := unix.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	expectRead(t, NewFile(fifo), "", unix.ESPIPE)
	expectRead(t, NewFile(dir), "", unix.EISDIR)
	endless := NewFile("/dev/zero")
	endless.limit = 1000
	expectRead(t, endless, "", errTooLarge)
	if _, err := OpenQuickFile(filepath.Join(dir, "none")); !errors.Is(err, ErrAbsent) {
		t.Errorf("got %v, want absent", err)
	}
}

func TestKernelFileStaysOpenAndFresh(t *testing.T) {
	f, err := OpenQuickFile("/proc/sys/kernel/random/uuid")
	if err != nil {
		t.Fatal(err)
	}
	fd, seen := f.fd, map[string]bool{}
	for range 3 {
		line, err := f.ReadLine()
		if seen[string(line)] || len(line) != 36 || err != nil || f.fd != fd {
			t.Errorf("got %q, %v, through descriptor %d after %d", line, err, f.fd, fd)
		}
		seen[string(line)] = true
	}
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("the descriptor would survive exec (%v)", err)
	}
	f.Close()
	f.Close()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); !errors.Is(err, unix.EBADF) {
		t.Errorf("the descriptor stays open (%v)", err)
	}
}

func TestKernelFileThatComesAPageAtATime(t *testing.T) {
	f, err := OpenQuickFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for range 2 {
		data, err := f.Read()
		// The stack is among the last mappings.
		if at := strings.Index(string(data), "[stack]"); err != nil || at < smallFileBytes {
			t.Errorf("got %d bytes, with the stack at %d: %v", len(data), at, err)
		}
	}
}

func TestTableFileIsReadWhole(t *testing.T) {
	// Pages that differ from their neighbours in protection have a line each, which makes the file many pages long.
	const mappings = 400
	page := os.Getpagesize()
	memory := testenv.Must(unix.Mmap(-1, 0, mappings*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	defer func() { testenv.Check(t, unix.Munmap(memory)) }()
	for i := 0; i < mappings; i += 2 {
		testenv.Check(t, unix.Mprotect(memory[i*page:][:page], unix.PROT_READ))
	}
	for _, capacity := range []int{0, 100, 3000, 4096, 5000, 1 << 20} {
		f := testenv.Must(OpenTableFile("/proc/self/maps"))
		f.buf = make([]byte, 0, capacity)
		text := string(testenv.Must(f.Read()))
		f.Close()
		if lines := strings.Count(text, "\n"); lines < mappings || !strings.Contains(text, "[stack]\n") {
			t.Errorf("with a buffer of %d bytes, the file ended after %d lines", capacity, lines)
		}
	}
}

func TestSmallTableFileTakesOneRead(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	counters, err := OpenTableFile("/proc/thread-self/io")
	if err != nil {
		t.Skip("this kernel does not count reads:", err)
	}
	defer counters.Close()
	counters.buf = make([]byte, 0, smallFileBytes)
	reads := func() (count int) {
		_, after, _ := strings.Cut(string(testenv.Must(counters.Read())), "syscr:")
		testenv.Must(fmt.Sscan(after, &count))
		return count
	}
	if before, after := reads(), reads(); after-before != 1 {
		t.Errorf("it took %d reads", after-before)
	}
}

func TestSysctlLongerThanTheBuffer(t *testing.T) {
	const path = "/proc/sys/kernel/pid_max"
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	f := NewFile(path)
	defer f.Close()
	f.buf = make([]byte, 0, 2)
	expectRead(t, f, string(want), nil)
}

func TestReadUint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	f := NewFile(path)
	for content, want := range map[string]string{
		"42\n": "42", " 42 \r\n7\n": "42", "42": "42", strings.Repeat(" ", 63) + "42\n": "42",
		"": "", "\n42": "", "N/A (no PMA)\n": "", "42 kB\n": "",
	} {
		replaceFile(t, path, content)
		got, err := f.ReadUint()
		if want == "" && fmt.Sprint(err) != "read "+path+": does not hold a number" || want != "" && fmt.Sprint(got) != want {
			t.Errorf("%q: got %d, %v; want %q", content, got, err, want)
		}
		if allocs := testing.AllocsPerRun(5, func() { _, _ = f.ReadUint() }); allocs != 0 {
			t.Errorf("%q: a read allocates %v times", content, allocs)
		}
	}
}

func TestGuard(t *testing.T) {
	dir := t.TempDir()
	key, path := filepath.Join(dir, "key"), filepath.Join(dir, "f")
	replaceFile(t, key, "1")
	var guard Guard
	guard.Forbid([]string{filepath.Join(dir, "none"), key})
	f := guard.NewFile(path)
	expectRead(t, f, "", fs.ErrNotExist)
	for size, wantErr := range map[int]error{maxGuardedBytes: nil, maxGuardedBytes + 1: errTooLarge} {
		content := strings.Repeat("x", size)
		replaceFile(t, path, content)
		if wantErr != nil {
			content = ""
		}
		expectRead(t, f, content, wantErr)
	}
	for target, wantErr := range map[string]error{key: errSecret, os.DevNull: errNotRegular, dir: errNotRegular} {
		if err := errors.Join(os.Remove(path), os.Symlink(target, path)); err != nil {
			t.Fatal(err)
		}
		expectRead(t, f, "", wantErr)
	}
}

func TestIsLive(t *testing.T) {
	copied := t.TempDir()
	if err := os.Mkdir(filepath.Join(copied, "proc"), 0o755); err != nil {
		t.Fatal(err)
	}
	for root, want := range map[string]bool{"/": true, copied: false, t.TempDir(): false} {
		if got := (Env{Root: root}).IsLive(); got != want {
			t.Errorf("%s: got %t", root, got)
		}
	}
}
