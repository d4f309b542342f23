package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// spoolBytes returns the size of all that a spool holds.
func spoolBytes(t *testing.T, dir string) (total int64) {
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // it may have just been removed
			total += info.Size()
		}
	}
	return total
}

func TestSpoolSurvivesAStopAndAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root, spool := s.root(""), tempDir(t)
	relay := s.relay("rack", upstreamOf(root)+reduceBy("node"))
	node := s.node("n1", 10, upstreamOf(relay)+fmt.Sprintf("spool = %q\n", spool))
	s.awaitProgress()
	root.stop()
	node.stop()
	lacks(t, node.stderr.String(), "undelivered")

	node.start()
	for range 2 {
		before := spoolBytes(t, spool)
		eventually(t, "the spool to grow", func() bool { return spoolBytes(t, spool) > before })
	}
	node.kill()
	node.start()
	root.start()
	s.awaitProgress()
	s.shutDown(relay, root)

	s.checkSamples("n1 unclean_exit")
	s.checkReduction("node")
	if !slices.ContainsFunc(s.query("file"), func(r row) bool { return node.lives[1].holds(readAt(t, r)) }) {
		t.Error("nothing is stored of the life that was killed")
	}
	equal(t, "bytes left in the spool", spoolBytes(t, spool), 0)
}

func TestStopsInAnOutageLoseNothingByDefault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	relay := s.relay("rack", upstreamOf(root)+reduceBy("node"))
	node := s.node("n1", 10, upstreamOf(relay))
	spool := filepath.Join(filepath.Dir(node.config), "spool")
	s.awaitProgress()
	root.stop()
	node.stop()
	node.start()
	before := spoolBytes(t, spool)
	eventually(t, "the spool to grow", func() bool { return spoolBytes(t, spool) > before })
	node.stop()
	node.start()
	root.start()
	s.awaitProgress()
	s.shutDown(relay, root)

	s.checkSamples()
	s.checkReduction("node")
	equal(t, "bytes left in the spool", spoolBytes(t, spool), 0)
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"same", "second"} {
		t.Run(address, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			first, second := s.root(""), s.host("standby")
			upstream := upstreamOf(first, second)
			if address == "same" {
				second.address, upstream = first.address, upstreamOf(first)
			}
			second.process = start(t, second.aggregate(s.storeSection()+"standby = true\n").command())
			second.stderr.Await(t, "standing by")
			relay := s.relay("rack", upstream+reduceBy("cluster"))
			s.addNodes(2, upstreamOf(relay))
			s.awaitProgress()
			equal(t, "the way up", s.awaitProgress()["n1"].Via, []string{"rack", "root"})
			lacks(t, second.stderr.String(), "listening")

			first.kill()
			equal(t, "the way up", s.awaitProgress()["n1"].Via, []string{"rack", "standby"})
			first.address = reservePort(t)
			fails(t, first.aggregate(s.storeSection()).command(), 1, "in use")
			s.shutDown(relay, second)
			s.checkSamples()
			s.checkReduction("cluster")
		})
	}
}

func TestRestoreFromAnOlderCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	relay := s.relay("rack", upstreamOf(root)+reduceBy("cluster"))
	s.addNodes(2, upstreamOf(relay))
	s.awaitProgress()
	root.stop()
	backup := filepath.Join(s.dir, "backup")
	check(t, os.CopyFS(backup, os.DirFS(s.store)))

	root.start()
	s.awaitWindows("by_cluster")
	// A node asks for every other acknowledgement, and reads it when it next sends. So it takes more windows to let go of the first.
	s.awaitWindows("by_cluster")
	root.stop()
	check(t, os.RemoveAll(s.store))
	check(t, os.Rename(backup, s.store))
	root.start()
	s.awaitProgress()
	s.awaitWindows("by_cluster")
	s.shutDown(relay, root)
	s.checkSamples("n1 store_behind", "n2 store_behind")
	s.checkReduction("cluster")
}
