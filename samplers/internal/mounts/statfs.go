package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/mountinfo"
)

var errUnmounted = errors.New("no longer mounted")

// statMount is statfs for one mount, given our own directory in procfs. It may
// never return.
func statMount(procSelf string, m *mountinfo.Mount) (unix.Statfs_t, error) {
	var stat unix.Statfs_t
	// Unlike statfs on the path, this does not set off an automount there.
	fd, err := unix.Open(m.Point, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return stat, errUnmounted
	}
	if err != nil {
		return stat, &fs.PathError{Op: "open", Path: m.Point, Err: err}
	}
	defer unix.Close(fd)
	// After an unmount the path still opens, but on the file system beneath.
	if id, known := mountID(procSelf, fd); known && id != m.ID {
		return stat, errUnmounted
	}
	for {
		switch err := unix.Fstatfs(fd, &stat); {
		case err == nil:
			return stat, nil
		case !errors.Is(err, unix.EINTR):
			return stat, &fs.PathError{Op: "statfs", Path: m.Point, Err: err}
		}
	}
}

// mountID reads fdinfo, since statx has the mount's ID only from Linux 5.8.
func mountID(procSelf string, fd int) (id string, known bool) {
	info, err := os.ReadFile(filepath.Join(procSelf, "fdinfo", strconv.Itoa(fd)))
	_, rest, found := strings.Cut(string(info), "mnt_id:")
	id, _, _ = strings.Cut(rest, "\n")
	return strings.TrimSpace(id), err == nil && found
}
