package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"strobe/metric"
	service "strobe/query"
)

// treeTable returns the lines that strobe tree prints, with single blanks between cells, and its notes.
func (c *cluster) treeTable(flags ...string) (lines []string, notes string) {
	p := start(c.t, command("strobe", append([]string{"tree", "--data", c.store}, flags...)...)).expect(0)
	for line := range strings.Lines(p.stdout.String()) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		lines = append(lines, line[:indent]+strings.Join(strings.Fields(line), " "))
	}
	return lines, p.stderr.String()
}

func TestTreeNamesSilentNodesAndRelays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fails(t, command("strobe", "tree", "--data", s.store), 1, s.store)
	root := s.root("")
	a, frozen, killed := s.relay("a", upstreamOf(root)), s.relay("b1", upstreamOf(root)), s.relay("b2", upstreamOf(root))
	s.addNodes(3, upstreamOf(a))
	s.addNodes(1, upstreamOf(frozen))
	s.addNodes(1, upstreamOf(killed))
	n1 := s.awaitProgress()["n1"]
	if n1.Lag == nil || n1.ClockOffset == nil || n1.BufferedBytes == nil || n1.Gaps == nil || *n1.Gaps != 0 {
		t.Errorf("a connected node is %+v", n1)
	}

	s.nodes[0].kill()
	s.nodes[0].start()
	s.nodes[1].stop()
	s.nodes[2].kill()
	frozen.signal(syscall.SIGSTOP)
	killed.kill()
	want := strings.Join([]string{
		"a relay connected root ", "n1 node connected a root 1", "n2 node stopped a root 0", "n3 node silent a root 0",
		"b1 relay silent root ", "n4 node silent b1 root 0", "b2 relay silent root ", "n5 node silent b2 root 0",
	}, "\n")
	eventually(t, "a tree of\n"+want, func() bool {
		rows := parseCSV(t, strobe(t, "tree", "--data", s.store, "--format", "csv"))
		return strings.Join(columns(rows, "name", "kind", "state", "via", "gaps"), "\n") == want
	})
	lines, notes := s.treeTable()
	contains(t, strings.Join(lines, "\n"), "name kind state via lag clock buffered gaps\nroot root - - - - - -\n  a relay connected root - - - -\n    n1 node connected a ",
		"\n  b2 relay silent root - - - -\n    n5 node silent b2 ")
	contains(t, notes, "silent relays (2): b[1-2]\n", "silent nodes (3): n[3-5]\n", "nodes with gaps (1): n1\n")

	killed.start()
	s.awaitProgress(s.nodes[4])
	eventually(t, "the relay to be listed once, as connected", func() bool {
		lines, _ := s.treeTable()
		text := strings.Join(lines, "\n")
		return strings.Count(text, "b2 relay") == 1 && strings.Contains(text, "b2 relay connected")
	})
	root.stop()
	_, notes = s.treeTable()
	contains(t, notes, "the root is not running")
}

func TestTreeOfTenThousandNodesIsShort(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("").stop()
	// It is dated ahead, so that it cannot go stale on a slow machine.
	tree := service.Tree{Root: "top", Time: metric.TimeOf(time.Now().Add(time.Hour)), Running: true}
	for number := range 10000 {
		rack := fmt.Sprint("rack", number/5000)
		if number%5000 == 0 {
			tree.Members = append(tree.Members, service.Member{Name: rack, Kind: "relay", State: "connected", Via: []string{"top"}})
		}
		node := service.Member{
			Name: fmt.Sprintf("n%04d", number), Kind: "node", State: "connected", Via: []string{rack, "top"},
			Lag: new(1.0), ClockOffset: new(0.002), BufferedBytes: new(1024),
		}
		if number == 17 {
			node.Lag, node.ClockOffset = new(2.5), new(-3600.0)
		} else if number >= 9000 {
			node.State, node.Lag, node.BufferedBytes = "silent", new(90.0), nil
		}
		tree.Members = append(tree.Members, node)
	}
	state, err := json.Marshal(tree)
	check(t, err)
	write(t, c.store, "state/tree.json", string(state))

	lines, notes := c.treeTable()
	equal(t, "the table", lines[2:], []string{
		"  rack0 relay connected top - - - -",
		"    (5000 nodes) node connected rack0 2.5 s -1 h 4.88 MiB 0",
		"  rack1 relay connected top - - - -",
		"    (4000 nodes) node connected rack1 1 s +2 ms 3.91 MiB 0",
		"    (1000 nodes) node silent rack1 1 min 30 s +2 ms - 0",
	})
	equal(t, "the notes", notes, "strobe: silent nodes (1000): n[9000-9999]\nstrobe: clocks over 1 s off (1): n0017\n")
	lines, _ = c.treeTable("--all")
	equal(t, "lines with --all", len(lines), 10004)
}
