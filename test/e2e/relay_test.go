package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestRelaysTwoDeep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root, spine, rack := s.host("root").aggregate(s.storeSection()), s.host("spine"), s.host("rack")
	// From the bottom up, so that each starts before its upstream.
	s.addNodes(2, upstreamOf(rack))
	rack.aggregate(upstreamOf(spine)).start()
	s.nodes[0].stderr.Await(t, "relay rack has no connection to its upstream")
	spine.aggregate(upstreamOf(root)).start()
	root.start()
	equal(t, "the way up", s.awaitProgress()["n1"].Via, []string{"rack", "spine", "root"})
	s.shutDown(rack, spine, root)
	s.checkSamples()
}

func TestLoopIsNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ring := []*host{s.host("a"), s.host("b"), s.host("c")}
	for i, h := range ring {
		h.aggregate(upstreamOf(ring[(i+1)%len(ring)])).start()
	}
	ring[0].stderr.Await(t, "form a loop, and never reach a root: a -> b -> c -> a")
	s.node("n1", 10, upstreamOf(ring[0])).stderr.Await(t, "form a loop")

	alone := s.host("alone")
	alone.aggregate(upstreamOf(alone)).start().stderr.Await(t, "alone -> alone")
}

func TestFailover(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"tier", "list"} {
		for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			t.Run(fmt.Sprint(layout, "/", int(sig)), func(t *testing.T) {
				t.Parallel()
				s := newSite(t)
				root := s.root("")
				sections := upstreamOf(root) + reduceBy("cluster")
				var relays []*host
				if layout == "tier" {
					relays = s.gossipingTier(sections, "a", "b")
					s.addNodes(3, upstreamOf(relays[0]))
				} else {
					relays = []*host{s.relay("a", sections), s.relay("b", sections)}
					s.addNodes(3, upstreamOf(relays...))
				}
				victim := onPathOf(s.awaitProgress()["n1"], relays)
				victim.signal(sig)
				s.awaitProgress()
				if sig == syscall.SIGSTOP {
					victim.signal(syscall.SIGCONT) // it wakes with rows that others have since delivered
					s.awaitProgress()
				}
				s.shutDown(append(slices.DeleteFunc(relays, func(h *host) bool { return !h.running() }), root)...)
				s.checkSamples()
				s.checkReduction("cluster")
			})
		}
	}
}

// awaitSpread waits until each relay has a node. Choice is by a hash of ports
// that the kernel picks, so it adds nodes until that is so.
func (s *site) awaitSpread(upstream string, relays []*host) {
	s.t.Helper()
	eventually(s.t, "a node on each relay", func() bool {
		s.addNodes(3, upstream)
		used := map[*host]bool{}
		tree := s.awaitProgress()
		for _, node := range s.nodes {
			used[onPathOf(tree[node.name], relays)] = true
		}
		return len(used) == len(relays)
	})
}

func TestNodesFindTheTierAndMoveToANewMember(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	relays := s.gossipingTier(upstreamOf(root), "a", "b")
	s.awaitSpread(upstreamOf(relays[0]), relays)

	// Once b is back, the nodes that it had belong with it again.
	var moved []string
	for name, m := range s.members() {
		if m.Kind == "node" && m.Via[0] == "b" {
			moved = append(moved, name)
		}
	}
	relays[1].stop()
	s.awaitProgress()
	relays[1].start()
	eventually(t, "a node to return to b", func() bool {
		tree := s.members()
		return slices.ContainsFunc(moved, func(name string) bool { return tree[name].Via[0] == "b" })
	})
	s.shutDown(relays[0], relays[1], root)
	s.checkSamples()
}

func TestTierFormsAgainAfterAllRestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useNewKey()
	root := s.root("")
	relays := s.gossipingTier(upstreamOf(root)+reduceBy("cluster"), "a", "b", "c")
	s.addNodes(3, upstreamOf(relays[0]))
	s.awaitProgress()
	all := []*host{relays[2], relays[1], relays[0], root}
	for _, h := range all {
		h.kill()
	}
	for _, h := range all { // the one that the others join comes late
		h.start()
	}
	awaitTier(relays...)
	s.awaitProgress()
	s.shutDown(all...)
	s.checkSamples()
	s.checkReduction("cluster")
}

func TestTwoNodesWithOneNameBehindDifferentRelays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root := s.root("")
	a, b := s.relay("a", upstreamOf(root)+reduceBy("cluster")), s.relay("b", upstreamOf(root)+reduceBy("cluster"))
	first := s.node("n1", 10, upstreamOf(a))
	s.awaitProgress()
	clone := newSite(t).node("n1", 99, upstreamOf(b))
	clone.stderr.Await(t, "two live nodes are named n1")
	root.stderr.Await(t, "two live nodes have one name")
	s.awaitProgress(first)
	s.shutDown(a, b, root)
	s.checkSamples()
	s.checkReduction("cluster")
	lacks(t, strings.Join(columns(s.query("file"), "level_watts"), " "), "99")
}
