package apps

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"strobe/client/shm"
)

// requiredSeals includes the seal against punching holes if the kernel has it.
// A read of a hole would allocate a page at the daemon's expense, and wait for
// the puncher.
func requiredSeals() int {
	const fixedSize = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW
	fd, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE)
	}
	if errors.Is(err, unix.EINVAL) {
		return fixedSize
	}
	return fixedSize | unix.F_SEAL_FUTURE_WRITE
}

// inspect returns the size of a file that is safe to map.
func inspect(fd, required int) (size int, err error) {
	// The seals come first: asking for them cannot reach a file system that the client serves.
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&required != required {
		return 0, errors.New("the shared memory must be a memfd with the seals SHRINK, GROW and FUTURE_WRITE")
	}
	var system unix.Statfs_t
	var file unix.Stat_t
	if err := errors.Join(unix.Fstatfs(fd, &system), unix.Fstat(fd, &file)); err != nil {
		return 0, err
	}
	switch {
	case system.Type != unix.TMPFS_MAGIC:
		return 0, errors.New("the shared memory must not use hugetlb pages")
	case file.Size < 2*shm.SlotBytes || file.Size > shm.MaxSegmentBytes || file.Size%shm.SlotBytes != 0:
		return 0, fmt.Errorf("the shared memory has %d bytes; it needs a multiple of %d from %d to %d",
			file.Size, shm.SlotBytes, 2*shm.SlotBytes, shm.MaxSegmentBytes)
	}
	// The count of blocks would not do, as it includes any beyond the end.
	if hole, err := unix.Seek(fd, 0, unix.SEEK_HOLE); err != nil || hole < file.Size {
		return 0, errors.New("the shared memory has holes; write all of it before sealing it")
	}
	return int(file.Size), nil
}

// mapSegment takes all page faults now, so that the tick has none.
func mapSegment(fd, size int) ([]byte, error) {
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	_ = unix.Mlock(memory) // past RLIMIT_MEMLOCK the pages may be swapped, as the daemon's own may
	return memory, nil
}

// discard closes a descriptor from a client. If it is a socket, its owner may
// have told it to make the last close wait.
func discard(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{})
	unix.Close(fd)
}
