package e2e

import (
	"flag"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"strobe/test/clientlib"
)

var oldCheckout = flag.String("old", "", "a checkout of an earlier commit, with its programs in bin/; `make test-old` sets it")

// oldPath returns a path within the earlier commit.
func oldPath(t *testing.T, path string) string {
	if *oldCheckout == "" {
		t.Skip("`make test-old` runs this")
	}
	return filepath.Join(*oldCheckout, path)
}

// The nodes report over TLS through a tier of relays, and lose neither a row nor a window when the root restarts.
func TestOldNodesReportToNewAggregators(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.strobed = oldPath(t, "bin/strobed")
	s.useNewKey()
	root := s.root("")
	relays := s.gossipingTier(upstreamOf(root)+reduceBy("job")+reduceBy("cluster"), "rack1", "rack2")
	s.addNodes(2, upstreamOf(relays[0]))
	s.awaitProgress()
	s.job("n1", "start", "7", "--user", "ada")
	s.awaitProgress()
	root.stop()
	root.start()
	s.awaitWindows("by_job")
	s.job("n1", "end", "7")
	s.shutDown(append(relays, root)...)

	s.checkSamples()
	s.checkReduction("job")
	s.checkReduction("cluster")
	jobs := parseCSV(t, strobe(t, "jobs", "--data", s.store, "--format", "csv"))
	equal(t, "jobs", columns(jobs, "id", "user", "nodes"), []string{"7 ada n1"})
}

func TestOldCClientWorksWithTheNewDaemon(t *testing.T) {
	t.Parallel()
	library := clientlib.BuildFrom(t, oldPath(t, "client/c"), clientlib.Plain, "libstrobe.a")

	t.Run("strobe run", func(t *testing.T) {
		_, last := runPublisher(t, exec.Command(library.Compile(t, "cc", appSource("publisher.c")), "fork"))
		checkPublished(t, last)
	})
	t.Run("strobed", func(t *testing.T) {
		c := newCluster(t)
		c.tree = fakeTree(t)
		c.startRoot("")
		c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['meminfo', 'app']\n")
		echo := exec.Command(library.Compile(t, "cc", appSource("echo.c")))
		program, input := startWithInput(t, publishing(echo, c.socket("n1")))
		eventually(t, "the blackboard's value to come back", func() bool {
			return len(c.files("csv", "app")) > 0 && slices.Contains(columns(c.query("app"), "instance", "value"), "available 256000")
		})
		check(t, input.Close())
		equal(t, "complaints", program.expect(0).stderr.String(), "")
	})
}
