package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

const outlierRule = "[[reduce]]\nname = 'odd_ones'\nset = 'file'\nwindow = '1s'\nby = 'cluster'\nmetrics = ['level_*']\nops = ['outliers']\n"

func TestRulesGiveOneResultWhereverTheyRun(t *testing.T) {
	t.Parallel()
	keys := []string{"node", "job", "group", "cluster"}
	rules := outlierRule
	for _, what := range keys {
		rules += reduceBy(what)
	}
	for place, test := range map[string]struct{ onRoot, onA, onB string }{
		"on the root": {onRoot: rules},
		"on relays":   {onA: rules, onB: rules},
		"on both":     {onRoot: rules, onA: rules},
	} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			root := s.root(test.onRoot)
			a, b := s.relay("a", upstreamOf(root)+test.onA), s.relay("b", upstreamOf(root)+test.onB)
			s.addNodes(2, upstreamOf(a))
			s.addNodes(2, upstreamOf(b))
			s.node("n5", 500, upstreamOf(b))
			for node, job := range map[string]string{"n1": "7", "n3": "7", "n4": "8"} {
				s.job(node, "start", job)
			}
			s.awaitProgress()
			s.job("n3", "end", "7")
			s.awaitProgress()
			s.shutDown(a, b, root)

			s.checkSamples()
			for _, what := range keys {
				s.checkReduction(what)
			}
			whole := slices.DeleteFunc(s.query("odd_ones"), func(r row) bool { return r["nodes_seen"] != "5" })
			equal(t, "outliers", slices.Compact(columns(whole, "level_watts_outliers", "uptime_seconds_outliers")), []string{"n5 "})
		})
	}
}

func TestJobIsScoredWithNoRawRows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	relay := s.relay("rack", upstreamOf(root)+
		"[[reduce]]\nname = 'memory_1s'\nset = 'meminfo'\nwindow = '1s'\nby = 'node'\nops = ['mean', 'max']\nforward_raw = false\n")
	s.upstream = relay.address
	for node, available := range map[string]int{"n1": 250, "n2": 750} {
		s.tree = tempDir(t)
		write(t, s.tree, "proc/meminfo", fmt.Sprintf("MemTotal: 1000 kB\nMemAvailable: %d kB\n", available))
		s.startNode(node, "[sampling]\ninterval = '100ms'\nonly = ['meminfo']\n")
		s.job(node, "start", "4211")
	}
	for _, node := range []string{"n1", "n2"} {
		s.awaitWindows("memory_1s", "--node", node)
		s.job(node, "end", "4211")
	}
	s.awaitJobsEnded(1)

	scores := parseReport(t, strobe(t, "score", "--data", s.store, "--config", relay.config, "--format", "json", "4211"))
	near(t, "peak_pct", scores.figure(t, "memory", "peak_pct"), 75, 0.01)
	near(t, "sigma_pct", scores.figure(t, "memory", "sigma_pct"), 70.71, 0.01)
	equal(t, "resolution_seconds", scores.figure(t, "memory", "resolution_seconds"), 1)
	contains(t, strobe(t, "score", "--data", s.store, "4211"), "Scored from reductions, at a resolution of 1 s: memory.")
	root.stop()
	equal(t, "raw rows", s.query("meminfo"), nil)
	equal(t, "raw files", slices.Concat(s.files("parquet", "meminfo"), s.files("csv", "meminfo")), nil)
}

// Each tier holds a window back for a silent node. Together they must not
// outlast the few seconds that a stopping node waits.
func TestNodeStopsCleanlyWhileOthersAreSilent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	spine := s.relay("spine", upstreamOf(root))
	sections := upstreamOf(spine) + reduceBy("cluster")
	stopping := s.node("n1", 10, upstreamOf(s.relay("a", sections)))
	behindSpine := s.node("n2", 20, upstreamOf(s.relay("b", sections)))
	behindRoot := s.node("n3", 30, upstreamOf(s.relay("c", upstreamOf(root)+reduceBy("cluster"))))
	s.awaitProgress()
	behindSpine.signal(syscall.SIGSTOP)
	behindRoot.signal(syscall.SIGSTOP)
	held := endOfWindow(time.Now()).Add(window)
	eventually(t, "a window to be held", func() bool { return s.members()["n1"].LastTick.After(held) })
	stopping.stop()
	lacks(t, stopping.stderr.String(), "undelivered")
}
