package lease

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// zfsMagic is not in the kernel's headers.
const zfsMagic = 0x2fc12fc1

// Needed reports whether another host may reach a directory, as it may unless
// that, or its nearest existing parent, is on a file system known to be local.
func Needed(path string) bool {
	for {
		var stat unix.Statfs_t
		err := unix.Statfs(path, &stat)
		parent := filepath.Dir(path)
		if !errors.Is(err, fs.ErrNotExist) || parent == path {
			return err != nil || !isLocal(uint32(stat.Type))
		}
		path = parent
	}
}

func isLocal(magic uint32) bool {
	switch magic {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, zfsMagic, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
