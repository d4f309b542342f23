package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"strobe/internal/tomlconf"
	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const computeNode = `20 25 0:19 / /proc rw - proc proc rw
21 25 0:20 / /dev rw - devtmpfs udev rw
22 21 0:21 / /dev/shm rw shared:3 - tmpfs tmpfs rw
25 1 8:1 / / rw shared:1 master:2 - xfs /dev/sda1 rw
26 25 8:1 /var/tmp /var/tmp rw - xfs /dev/sda1 rw
27 25 8:2 /jobs /bound rw - ext4 /dev/sda2 rw
28 25 8:2 / /local\040disk rw - ext4 /dev/sda2 rw
30 25 0:30 / /home rw - autofs auto.home rw,timeout=300,indirect
31 30 0:31 / /home/ann rw - nfs4 server:/ann rw
32 25 0:32 / /homework rw - tmpfs  rw
33 25 0:33 / /scratch rw - autofs systemd-1 rw,timeout=0,direct
34 33 5:34 / /scratch rw - lustre 10.0.0.1@o2ib:/scratch rw
35 25 0:35 / /idle rw - autofs systemd-1 rw,timeout=0,direct
40 25 0:40 / /old/a rw - tmpfs buried rw
41 40 0:41 / /old/a/b rw - tmpfs buried rw
42 25 0:42 / /old rw - tmpfs buried rw
43 42 0:43 / /old rw - tmpfs top rw
50 25 0:50 / /mnt/ssh rw - fuse.sshfs ann@host: rw,user_id=1000
51 25 0:51 / /ceph rw - fuse.ceph-fuse ceph-fuse rw,user_id=0
52 25 7:0 / /image ro - squashfs /dev/loop0 ro
`

// fakeMounts returns a sampler of the given mounts, which stat answers for.
func fakeMounts(t *testing.T, content string, stat func(*mountinfo.Mount) (unix.Statfs_t, error)) *filesystemSampler {
	def := filesystem()
	s := open(t, def, "/", source.Filter{}).(*filesystemSampler)
	s.mountTable.Close()
	s.mountTable, s.stat = source.NewFile(filepath.Join(sourcetest.Tree(t, files{"mountinfo": content}), "mountinfo")), stat
	return s
}

func smallDisk(*mountinfo.Mount) (unix.Statfs_t, error) {
	return unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Blocks: 100, Bfree: 40, Bavail: 30, Files: 9, Ffree: 0}, nil
}

func TestWhichMountsAreAsked(t *testing.T) {
	var calls atomic.Int32
	s := fakeMounts(t, computeNode, func(m *mountinfo.Mount) (unix.Statfs_t, error) {
		calls.Add(1)
		return smallDisk(m)
	})
	r := expectRows(t, s, "", "/dev/shm", "/", "/local disk", "/homework", "/scratch", "/old", "/ceph")
	r.Expect("/old", files{
		"total_bytes": "409600", "free_bytes": "163840", "available_bytes": "122880",
		"total_inodes": "9", "free_inodes": "0", "type": "tmpfs", "device": "top",
	})

	s.excludeTypes.Exclude, s.env.Filter.Exclude = []source.Pattern{"tmpfs", "fuse.*"}, []source.Pattern{"/local*"}
	expectRows(t, s, "", "/", "/bound", "/scratch")
	s.env.Filter = source.Filter{Include: []source.Pattern{"/home"}}
	expectRows(t, s, `"/home"`)
	if calls.Load() != 7+3 {
		t.Errorf("%d calls for 10 rows", calls.Load())
	}
}

func TestInitialRootIsItsOwnParent(t *testing.T) {
	expectRows(t, fakeMounts(t, "1 1 0:2 / / rw - rootfs rootfs rw\n2 1 0:3 / /tmp rw - tmpfs t rw\n", smallDisk), "", "/", "/tmp")
}

func TestHostMountsSeenFromAContainer(t *testing.T) {
	s := fakeMounts(t, `1 0 0:9 / / rw - overlay overlay rw
2 1 8:1 / /host ro - xfs /dev/sda1 rw
3 2 8:2 / /host/tmp ro - xfs /dev/sda2 rw
4 1 8:3 / /hostile rw - xfs /dev/sda3 rw
`, smallDisk)
	s.root = "/host"
	expectRows(t, s, "", "/", "/tmp")
}

const threeMounts = "2 1 0:2 / /a rw - nfs s:/a rw\n3 1 0:3 / /b rw - nfs s:/b rw\n4 1 0:4 / /c rw - nfs s:/c rw\n"

func TestFailuresCostOnlyTheirOwnValues(t *testing.T) {
	s := fakeMounts(t, threeMounts+"garbage\n5 1 0:5 / /d rw - tmpfs unlimited rw\n", func(m *mountinfo.Mount) (unix.Statfs_t, error) {
		stat, _ := smallDisk(m)
		if m.Point == "/d" {
			stat = unix.Statfs_t{Frsize: 4096}
		}
		return stat, map[string]error{"/a": unix.EACCES, "/b": errUnmounted}[m.Point]
	})
	r := expectRows(t, s, source.FixReadAccess, "/a", "/c", "/d")
	r.Expect("/a", files{"total_bytes": "", "type": "nfs"})
	r.Expect("/c", files{"total_bytes": "409600"})
	r.Expect("/d", files{"total_bytes": "", "available_bytes": "", "free_inodes": ""})
}

func TestHungMount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		recovered := make(chan struct{})
		s := fakeMounts(t, threeMounts, func(m *mountinfo.Mount) (unix.Statfs_t, error) {
			if m.Point == "/a" && calls.Add(1) == 1 {
				<-recovered
				return unix.Statfs_t{Frsize: 1, Blocks: 1}, nil
			}
			return smallDisk(m)
		})
		start := time.Now()
		for range 3 {
			r := expectRows(t, s, "statfs /a: no answer", "/a", "/b", "/c")
			r.Expect("/a", files{"total_bytes": ""})
			r.Expect("/c", files{"total_bytes": "409600"})
		}
		// The clock is synctest's.
		if waited := time.Since(start); calls.Load() != 1 || waited != s.timeout {
			t.Errorf("%d calls and %s of waiting, want one of each", calls.Load(), waited)
		}
		close(recovered)
		synctest.Wait()
		expectRows(t, s, "", "/a", "/b", "/c").Expect("/a", files{"total_bytes": "409600"})
	})
}

func TestLiveMounts(t *testing.T) {
	r := sourcetest.Sample(t, open(t, filesystem(), "/", source.Filter{}))
	var want unix.Statfs_t
	if err := unix.Statfs("/", &want); err != nil {
		t.Fatal(err)
	}
	r.Expect("/", files{"total_bytes": strconv.FormatUint(want.Blocks*uint64(want.Frsize), 10)})
	if slices.Contains(r.Instances(), "/proc") {
		t.Error("/proc has a row")
	}
}

func TestUnmountedPathIsNotTakenForTheMount(t *testing.T) {
	dir := t.TempDir()
	for _, point := range []string{dir, filepath.Join(dir, "removed")} {
		if _, err := statMount("/proc/self", &mountinfo.Mount{ID: "2147483647", Point: point}); !errors.Is(err, errUnmounted) {
			t.Errorf("%s: %v, want %v", point, err, errUnmounted)
		}
	}
}

func TestRootWithOnlyProcHasNoMounts(t *testing.T) {
	root := t.TempDir()
	if err := os.Symlink("/proc", filepath.Join(root, "proc")); err != nil {
		t.Fatal(err)
	}
	expectRows(t, open(t, filesystem(), root, source.Filter{}), "")
}

func TestOptions(t *testing.T) {
	for text, valid := range map[string]bool{`timeout = "5s"`: true, `exclude_types = ["nfs*"]`: true, `timeout = "0s"`: false} {
		if err := tomlconf.Parse("test.toml", []byte(text), filesystem().Options()); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}
