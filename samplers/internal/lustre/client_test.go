package lustre

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const (
	mountA = debugRoot + "/llite/scratch-ffff9e9480276800/stats"
	mountB = debugRoot + "/llite/scratch-ffff8d0011223000/stats"
	home   = debugRoot + "/llite/my-home-ffff9e9480277000/stats"
)

func bytesRead(n uint64) string {
	return fmt.Sprintf("snapshot_time 1510950459.772792457 secs.nsecs\nread_bytes 1 samples [bytes] 1 1 %d\n", n)
}

// increases returns a function that takes a reading and checks what a reader
// would make of scratch's read_bytes: an increase, or none.
func increases(n *node) func(want string) {
	var tracker metric.CounterTracker
	var now metric.Time
	return func(want string) {
		n.t.Helper()
		now++
		got := "none"
		if increase, ok := tracker.Observe(now, sourcetest.Sample(n.t, n.sampler).Value("scratch", "read_bytes")); ok {
			got = fmt.Sprint(increase.Delta)
		}
		if got != want {
			n.t.Errorf("increase = %s, want %s", got, want)
		}
	}
}

func TestClientIsFoundOnceInAnyRoot(t *testing.T) {
	for _, holders := range [][]string{{procRoot}, {sysRoot}, {debugRoot}, roots} {
		tree := files{sysRoot + "/llite/scratch-ffff9e9480276800/uuid": "x\n"}
		for _, root := range holders {
			tree[root+"/llite/scratch-ffff9e9480276800/stats"] = bytesRead(4096)
		}
		r := openTree(t, client(), tree).good()
		r.ExpectInstances("scratch")
		r.Expect("scratch", files{"read_bytes": "4096", "write_bytes": "0"})
	}
}

func TestStatsLines(t *testing.T) {
	for _, c := range []struct {
		name, content string
		understood    bool
		want          files
	}{
		{"2.10 has no times", "snapshot_time 1.5 secs.usecs\nopen 136 samples [regs]\n", true,
			files{"open_ops": "136", "open_time_us": "", "close_ops": "0", "close_time_us": ""}},
		{"2.17 has names that overlap", `snapshot_time                       1766655237.000000001 secs.nsecs
start_time                          1766650000.000000001 secs.nsecs
elapsed_time                        5237.000000000 secs.nsecs
read_bytes                          3 samples [bytes] 1 4096 8193 18446744073709551615
hybrid_read_bytes                   1 samples [bytes] 4096 4096 4096 16777216
cached_read_bytes                   2 samples [bytes] 1 4096 4097 16777217
read                                3 samples [usecs] 1 70 90 5262
opencount                           9 samples [reqs] 1 2 10 12
`, true, files{"read_bytes": "8193", "read_ops": "3", "read_time_us": "90", "open_ops": "0", "write_time_us": "0"}},
		{"just cleared", "snapshot_time 1.5 secs.nsecs\n", true, files{"read_bytes": "0"}},
		{"bad number", "read_bytes 3 samples [bytes] 1 2 x\nopen 2 samples [regs]\n", false,
			files{"read_bytes": "", "read_ops": "3", "open_ops": "2", "write_bytes": "0"}},
		{"no sum", "read_bytes 3 samples [bytes]\n", false, files{"read_bytes": ""}},
		{"too large", "read_bytes 3 samples [bytes] 1 2 18446744073709551616\n", false, files{"read_bytes": ""}},
		{"unreadable line", "\x00\x01wri\nopen 2 samples [regs]\n", false, files{"open_ops": "2", "write_bytes": ""}},
		{"empty", "", false, files{"read_bytes": "", "open_ops": ""}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := sourcetest.Sample(t, openTree(t, client(), files{mountA: c.content, home: bytesRead(7)}).sampler)
			if (r.Err == nil) != c.understood {
				t.Errorf("error = %v", r.Err)
			}
			r.Expect("scratch", c.want)
			r.Expect("my-home", files{"read_bytes": "7"})
		})
	}
}

func TestRemountIsAReset(t *testing.T) {
	for _, after := range []uint64{10, 5000} {
		n := openTree(t, client(), files{mountA: bytesRead(1000)})
		expect := increases(n)
		expect("none")
		n.remove(filepath.Dir(mountA))
		n.bad("no such file").Expect("scratch", files{"read_bytes": ""})
		n.write(files{mountB: bytesRead(after)})
		expect("none")
		n.write(files{mountB: bytesRead(after + 25)})
		expect("25")
		n.rescan()
		n.write(files{mountB: bytesRead(after + 30)})
		expect("5")
	}
}

func TestClearIsAReset(t *testing.T) {
	n := openTree(t, client(), files{mountA: "start_time 1.0 secs.nsecs\n" + bytesRead(1000)})
	expect := increases(n)
	expect("none")
	n.write(files{mountA: "start_time 1.0 secs.nsecs\n" + bytesRead(1500)})
	expect("500")
	n.write(files{mountA: bytesRead(20)})
	expect("none")
	n.good().Expect("scratch", files{"read_bytes": "20"})
	// Only start_time shows this one.
	n.write(files{mountA: "start_time 9.0 secs.nsecs\n" + bytesRead(70)})
	expect("none")
	n.write(files{mountA: "start_time 9.0 secs.nsecs\n" + bytesRead(75)})
	expect("5")
}

func TestTwoMountsOfOneFileSystem(t *testing.T) {
	openTree(t, client(), files{mountA: bytesRead(1000), mountB: bytesRead(24)}).good().Expect("scratch", files{"read_bytes": "1024"})

	n := openTree(t, client(), files{mountA: bytesRead(1000)})
	expect := increases(n)
	expect("none")
	n.write(files{mountA: bytesRead(1001), mountB: bytesRead(1e12)})
	n.rescan()
	expect("1")
	n.write(files{mountA: bytesRead(1003), mountB: bytesRead(1e12 + 10)})
	expect("12")

	n.write(files{mountA: bytesRead(1004), mountB: "garbage\n"})
	expect("none")
	n.rescan()
	n.write(files{mountA: bytesRead(1005), mountB: bytesRead(1e12 + 30)})
	expect("22")

	n.write(files{mountA: bytesRead(2)})
	expect("none")
	n.remove(filepath.Dir(mountB))
	n.write(files{mountA: bytesRead(5)})
	expect("3")
	n.good()
	n.rescan()
	n.write(files{mountA: bytesRead(9)})
	expect("4")
}

func TestMountsComeAndGo(t *testing.T) {
	n := openTree(t, client(), files{mountA: bytesRead(1)})
	n.write(files{home: bytesRead(2)})
	n.rescan()
	n.good().ExpectInstances("my-home", "scratch")
	n.remove(filepath.Dir(mountA))
	n.rescan()
	n.good().ExpectInstances("my-home")
}

func TestManyMountsWithManyCounters(t *testing.T) {
	names := make([]string, 499)
	for i := range names {
		names[i] = fmt.Sprint("vendor_counter_", i)
	}
	tree := files{}
	for i := range uint64(34) {
		tree[fmt.Sprintf("%s/llite/fs%d-ffff9e9480276800/stats", debugRoot, i)] = fullStats(names...) + bytesRead(i)
	}
	r := openTree(t, client(), tree).good()
	for i := range 34 {
		r.Expect(fmt.Sprint("fs", i), files{"read_bytes": fmt.Sprint(i)})
	}
}

func TestFilter(t *testing.T) {
	root := sourcetest.Tree(t, files{mountA: bytesRead(1), home: bytesRead(2)})
	opens := countOpens(t, filepath.Join(root, home))
	n := open(t, client(), root, source.Filter{Exclude: []source.Pattern{"my-*"}})
	n.rescan()
	n.good().ExpectInstances("scratch")
	if opens() != 0 {
		t.Error("an excluded file was opened")
	}

	n = open(t, client(), root, source.Filter{Include: []source.Pattern{"work"}})
	n.bad(`"work"`).ExpectInstances()
	n.write(files{debugRoot + "/llite/work-ffff0000/stats": bytesRead(3)})
	n.rescan()
	n.good().ExpectInstances("work")

	n = open(t, client(), root, source.Filter{Include: []source.Pattern{"scratch", "typo"}})
	n.bad(`["typo"]`).ExpectInstances("scratch")
}

func TestDebugfsNotMounted(t *testing.T) {
	root := sourcetest.Tree(t, files{sysRoot + "/llite/scratch-ffff9e9480276800/uuid": "x\n", "sys/module/lnet/refcnt": "1\n"})
	for _, def := range []source.Definition{client(), lnet()} {
		_, err := def.Open(sourcetest.Env(def, root))
		expectBlocked(t, err, "debugfs", "mount -t debugfs")
	}
}

func TestDebugfsDenied(t *testing.T) {
	for _, closed := range []string{"sys/kernel/debug", mountA} {
		root := sourcetest.Tree(t, files{sysRoot + "/llite/scratch-ffff9e9480276800/uuid": "x\n", mountA: bytesRead(1)})
		n := open(t, client(), root, source.Filter{})
		if err := unix.Chmod(filepath.Join(root, closed), 0); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Chmod(filepath.Join(root, closed), 0o755) })

		var openErr, sampleErr, otherErr error
		withoutCapabilities(t, func() {
			_, openErr = client().Open(sourcetest.Env(client(), root))
			_, otherErr = ost().Open(sourcetest.Env(ost(), root))
			sampleErr = n.sampler.Sample(&metric.Table{})
		})
		expectBlocked(t, openErr, "debugfs", "CAP_DAC_READ_SEARCH")
		expectBlocked(t, sampleErr, "debugfs", "CAP_DAC_READ_SEARCH")
		if !errors.Is(otherErr, source.ErrAbsent) {
			t.Errorf("lustre_ost on a client: %v, want absent", otherErr)
		}
	}
}

// withoutCapabilities runs f on a thread to which file modes apply, even as root.
func withoutCapabilities(t *testing.T, f func()) {
	t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and the thread ends with the goroutine
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		if err == nil {
			f()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func TestLockdownIsNamed(t *testing.T) {
	path := "/" + mountA
	expectBlocked(t, explainDenial(path, &fs.PathError{Op: "open", Path: path, Err: unix.EPERM}), "lockdown", "Secure Boot")
}

func TestOSC(t *testing.T) {
	r := openTree(t, osc(), files{
		debugRoot + "/osc/a-osc-b-OST000a-osc-ffff9e9480276800/stats": bytesRead(1) + "ldlm_extent_enqueue 4 samples [reqs] 1 1 4 4\n",
		debugRoot + "/osc/a-osc-b-OST000a-osc-ffff8d0011223000/stats": bytesRead(2),
		debugRoot + "/osc/a-osc-b-OST000b-osc-MDT0000/stats":          bytesRead(4),
	}).good()
	r.ExpectInstances("a-osc-b-OST000a")
	r.Expect("a-osc-b-OST000a", files{"read_bytes": "3", "lock_ops": "4"})
}
