package lustre

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

// file is a source.File that is closed after each read, and whose denials come
// with their fix.
type file struct {
	*source.File
	// failed is set if the last read failed, so the file may have moved.
	failed bool
	// blocked explains denial, and is kept so as not to allocate on each tick.
	denial, blocked error
}

func newFile(path string) *file { return &file{File: source.NewFile(path)} }

// needsFinding reports whether the file, which may be nil, should be looked for again.
func (f *file) needsFinding() bool { return f == nil || f.failed }

func (f *file) stream(buf []byte, consume func(lines []byte) bool) error {
	defer f.Close()
	return f.explain(f.Stream(buf, consume))
}

func (f *file) line() ([]byte, error) {
	defer f.Close()
	line, err := f.ReadLine()
	return line, f.explain(err)
}

// checkAccess returns an error only if the file is denied to us.
func (f *file) checkAccess() error {
	opened, err := source.OpenFile(f.Path())
	if err == nil {
		opened.Close()
	}
	if blocked, ok := errors.AsType[*source.BlockedError](err); ok {
		return f.explain(blocked.Cause)
	}
	return nil
}

func (f *file) explain(err error) error {
	f.failed = err != nil
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if !errors.Is(err, f.denial) {
		f.denial, f.blocked = err, explainDenial(f.Path(), err)
	}
	return f.blocked
}

func explainDenial(path string, err error) error {
	switch {
	case !strings.Contains(path, "sys/kernel/debug/"):
		return source.Classify(err)
	case errors.Is(err, unix.EPERM):
		return source.Blocked(fmt.Errorf("kernel lockdown closes debugfs, even to root: %w", err),
			"boot without lockdown= and with Secure Boot off (see /sys/kernel/security/lockdown)")
	}
	return source.Blocked(fmt.Errorf("debugfs is closed to this user: %w", err), source.FixReadAccess)
}
