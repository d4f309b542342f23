package source

import (
	"errors"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxGuardedBytes bounds the buffer of a file that anyone may have written.
const maxGuardedBytes = 64 << 10

var (
	errNotRegular = errors.New("not a regular file")
	errSecret     = errors.New("is one of strobed's secrets")
)

// Guard makes Files for paths that a site chose, and that may be replaced by
// a link to anything. They read only small regular files, and never a secret.
// A Guard and its Files belong to one goroutine.
type Guard struct {
	secrets []fileID
	link    []byte
}

type fileID struct{ device, inode uint64 }

// Forbid replaces the secrets by the files that paths lead to now.
func (g *Guard) Forbid(paths []string) {
	g.secrets = g.secrets[:0]
	for _, path := range paths {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil {
			g.secrets = append(g.secrets, fileID{stat.Dev, stat.Ino})
		}
	}
}

// NewFile returns a File that is checked whenever it is opened.
func (g *Guard) NewFile(path string) *File {
	f := NewFile(path)
	f.guard, f.limit = g, maxGuardedBytes
	return f
}

// open looks at the file before it opens it for reading, as that alone sets
// some devices going, and then opens the very file that it looked at.
func (g *Guard) open(path []byte) (int, error) {
	handle, err := OpenAt(unix.AT_FDCWD, path, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	switch err := unix.Fstat(handle, &stat); {
	case err != nil:
		return -1, err
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return -1, errNotRegular
	case slices.Contains(g.secrets, fileID{stat.Dev, stat.Ino}):
		return -1, errSecret
	}
	g.link = append(g.link[:0], "/proc/self/fd/"...)
	g.link = append(strconv.AppendInt(g.link, int64(handle), 10), 0)
	return OpenAt(unix.AT_FDCWD, g.link, ReadFlags)
}
