package lease

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSharedFileSystemsAreNotLocal(t *testing.T) {
	const lustre, gpfs = 0x0bd00bd0, 0x47504653
	for _, magic := range []uint32{unix.NFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, lustre, gpfs} {
		if isLocal(magic) {
			t.Errorf("type %#x is taken for local", magic)
		}
	}
}

func TestNeededGoesByTheNearestParent(t *testing.T) {
	if !Needed("/proc/no/such/directory") {
		t.Error("a file system of an unlisted type needs no lease")
	}
	var stat unix.Statfs_t
	if err := unix.Statfs("/dev/shm", &stat); err != nil || stat.Type != unix.TMPFS_MAGIC {
		t.Skip("/dev/shm is no tmpfs")
	}
	for _, path := range []string{"/dev/shm", filepath.Join("/dev/shm", t.Name(), "store")} {
		if Needed(path) {
			t.Errorf("%s needs a lease", path)
		}
	}
}
