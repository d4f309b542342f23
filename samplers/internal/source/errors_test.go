package source

import (
	"errors"
	"io/fs"
	"testing"

	"golang.org/x/sys/unix"
)

func TestClassify(t *testing.T) {
	failure := func(errno error) error { return &fs.PathError{Op: "open", Path: "/f", Err: errno} }
	for _, c := range []struct {
		err             error
		want            string
		absent, blocked bool
	}{
		{failure(unix.ENOENT), "no /f", true, false},
		{failure(unix.EACCES), "open /f: permission denied; to fix: " + FixReadAccess, false, true},
		{Blocked(failure(unix.ENOENT), "mount it"), "open /f: no such file or directory; to fix: mount it", false, true},
		{failure(unix.EIO), "open /f: input/output error", false, false},
	} {
		got := Classify(c.err)
		var blocked *BlockedError
		if got.Error() != c.want || errors.Is(got, ErrAbsent) != c.absent || errors.As(got, &blocked) != c.blocked {
			t.Errorf("%v became %#v", c.err, got)
		}
	}
	if err := Classify(nil); err != nil {
		t.Errorf("nil became %v", err)
	}
}
