package lustre

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

type files = map[string]string

// node is a sampler on a tree that the test changes between readings.
type node struct {
	t       *testing.T
	root    string
	sampler source.Sampler
}

func open(t *testing.T, def source.Definition, root string, filter source.Filter) *node {
	t.Helper()
	env := sourcetest.Env(def, root)
	env.Filter = filter
	return &node{t, root, sourcetest.Open(t, def, env)}
}

func openTree(t *testing.T, def source.Definition, tree files) *node {
	t.Helper()
	return open(t, def, sourcetest.Tree(t, tree), source.Filter{})
}

func (n *node) write(tree files) { sourcetest.Write(n.t, n.root, tree) }

func (n *node) remove(path string) {
	n.t.Helper()
	if err := os.RemoveAll(filepath.Join(n.root, path)); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) rescan() {
	n.t.Helper()
	if err := n.sampler.(source.Rescanner).Rescan(); err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) good() *sourcetest.Result {
	n.t.Helper()
	return sourcetest.MustSample(n.t, n.sampler)
}

// bad takes a reading whose error must mention text.
func (n *node) bad(text string) *sourcetest.Result {
	n.t.Helper()
	r := sourcetest.Sample(n.t, n.sampler)
	if r.Err == nil || !strings.Contains(r.Err.Error(), text) {
		n.t.Errorf("error = %v, want one with %q", r.Err, text)
	}
	return r
}

func expectBlocked(t *testing.T, err error, cause, fix string) {
	t.Helper()
	var blocked *source.BlockedError
	if !errors.As(err, &blocked) || !strings.Contains(blocked.Cause.Error(), cause) || !strings.Contains(blocked.Fix, fix) {
		t.Errorf("error = %v, want blocked by %q with the fix %q", err, cause, fix)
	}
}

// countOpens returns a function that says how often path was opened since it was last asked.
func countOpens(t *testing.T, path string) func() int {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	// The kernel merges like events in a row, so closes are watched too.
	if _, err := unix.InotifyAddWatch(fd, path, unix.IN_OPEN|unix.IN_CLOSE); err != nil {
		t.Fatal(err)
	}
	return func() int {
		n, _ := unix.Read(fd, make([]byte, 4096))
		events := max(n, 0) / unix.SizeofInotifyEvent
		if events%2 != 0 {
			t.Errorf("%s is still open", path)
		}
		return events / 2
	}
}

// fullStats returns a stats file with a line for every counter of a set.
func fullStats(names ...string) string {
	text := "snapshot_time             1710759783.271040288 secs.nsecs\nstart_time                1710000000.000000001 secs.nsecs\n"
	for _, name := range names {
		unit := "usecs"
		if strings.HasSuffix(name, "_bytes") {
			unit = "bytes"
		}
		text += fmt.Sprintf("%-25s 35955554 samples [%s] 1 172939 3393651645 8836730033307\n", name, unit)
	}
	return text
}

// busyHost is a client of two file systems with 64 OSTs each, which also
// serves eight OSTs and an MDT with the given number of jobs on each.
func busyHost(jobsPerTarget int) files {
	stats := fullStats(strings.Fields(`read_bytes write_bytes read write open close mknod link unlink mkdir rmdir rename
		getattr setattr getxattr setxattr statfs sync punch create destroy seek fsync readdir inode_permission`)...)
	tree := files{"sys/kernel/debug/lnet/stats": "0 28 0 101719323 101719291 0 0 21201322992 53029565353720 0 0\n"}
	for _, fs := range []string{"home", "scratch"} {
		tree[debugRoot+"/llite/"+fs+"-ffff9e9480276800/stats"] = stats
		for i := range 64 {
			tree[fmt.Sprintf("%s/osc/%s-OST%04x-osc-ffff9e9480276800/stats", debugRoot, fs, i)] =
				fullStats("req_waittime", "req_active", "read_bytes", "write_bytes", "ost_read", "ost_write", "ost_connect", "obd_ping")
		}
	}
	target := func(deviceType, name, statsFile string) {
		dir := "/" + deviceType + "/" + name + "/"
		tree[procRoot+dir+statsFile], tree[procRoot+dir+"job_stats"], tree[sysRoot+dir+"num_exports"] = stats, manyJobs(jobsPerTarget, 0), "1200\n"
		for _, file := range []string{"kbytestotal", "kbytesfree", "kbytesavail", "filestotal", "filesfree"} {
			tree[sysRoot+"/osd-ldiskfs/"+name+"/"+file] = "47168367616\n"
		}
	}
	target("mdt", "scratch-MDT0000", "md_stats")
	for i := range 8 {
		target("obdfilter", fmt.Sprintf("scratch-OST%04x", i), "stats")
	}
	return tree
}

func TestAbsentWithoutLustre(t *testing.T) {
	for _, tree := range []files{{}, {sysRoot + "/version": "2.15.4\n", procRoot + "/llite/num_refs": "0\n"}} {
		for _, def := range Definitions() {
			if _, err := def.Open(sourcetest.Env(def, sourcetest.Tree(t, tree))); !errors.Is(err, source.ErrAbsent) {
				t.Errorf("%s: %v, want absent", def.Name, err)
			}
		}
	}
}

func TestNoAllocations(t *testing.T) {
	for _, def := range Definitions() {
		t.Run(def.Name, func(t *testing.T) {
			tree := busyHost(3)
			n := openTree(t, def, tree)
			n.good()
			sourcetest.ExpectNoAllocs(t, n.sampler)

			for path := range tree {
				tree[path] = "garbage\n"
			}
			n.write(tree)
			n.bad("unexpected content")
			sourcetest.ExpectNoAllocs(t, n.sampler)

			n.remove("proc")
			n.remove("sys")
			// The search for a remount thins out, and then leaves a long pause.
			for range 32 {
				n.bad("no such file")
			}
			sourcetest.ExpectNoAllocs(t, n.sampler)
		})
	}
}

func BenchmarkSample(b *testing.B) {
	root := sourcetest.Tree(b, busyHost(100))
	for _, def := range Definitions() {
		b.Run(def.Name, func(b *testing.B) { benchmark(b, def, root) })
	}
}

func benchmark(b *testing.B, def source.Definition, root string) {
	sampler := sourcetest.Open(b, def, sourcetest.Env(def, root))
	table := &sourcetest.MustSample(b, sampler).Table
	b.ReportAllocs()
	for b.Loop() {
		if err := sampler.Sample(table); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(table.Rows)), "rows")
}

// fuzzFile gives a sampler arbitrary content in one file, on two ticks.
func fuzzFile(f *testing.F, def source.Definition, path string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	root := sourcetest.Tree(f, files{path: seeds[0]})
	f.Fuzz(func(t *testing.T, content string) {
		n := open(t, def, root, source.Filter{})
		for _, text := range []string{seeds[0], content} {
			n.write(files{path: text})
			names := sourcetest.Sample(t, n.sampler).Instances()
			slices.Sort(names)
			if len(slices.Compact(slices.Clone(names))) != len(names) {
				t.Errorf("instances repeat: %q", names)
			}
		}
	})
}

func FuzzStats(f *testing.F) {
	fuzzFile(f, client(), mountA, fullStats("read_bytes", "read", "open"), "open 1 samples [regs]\nread_bytes 1 samples")
}

func FuzzJobStats(f *testing.F) {
	fuzzFile(f, jobs(), ostJobs, manyJobs(2, 0), "- job_id: \"a\\x2Fb\\x\"\n  read: { samples: 1, unit: usecs, sum:2 }\n- job_id:\n")
}

func FuzzLNet(f *testing.F) {
	fuzzFile(f, lnet(), lnetStats, "0 28 0 4294967290 5 0 0 100 200 0 0\n", "1 2 3")
}
