package e2e

import (
	"slices"
	"testing"
)

func TestThreeTiersThroughKillsAndPartitions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.network = newNetwork(t)
	s.useNewKey()
	root := s.root("")
	spines := []*host{s.relay("spine1", upstreamOf(root)), s.relay("spine2", upstreamOf(root))}
	racks := s.gossipingTier(upstreamOf(spines...)+reduceBy("cluster")+reduceBy("group")+reduceBy("node"), "rack1", "rack2", "rack3")
	s.addNodes(5, upstreamOf(racks[:2]...))
	aggregators := slices.Concat(racks, spines, []*host{root})
	everyone := slices.Concat(s.nodes, aggregators)
	tree := s.awaitProgress()

	for _, tier := range [][]*host{racks, spines} {
		victim := onPathOf(tree["n1"], tier)
		t.Log("killing", victim.name)
		victim.kill()
		tree = s.awaitProgress()
		victim.start()

		victim = onPathOf(tree["n1"], tier)
		t.Log("isolating", victim.name)
		s.network.isolate(victim, everyone...)
		tree = s.awaitProgress()
		s.network.heal(everyone...)
	}

	// Its nodes' batches still go up and are stored, but no acknowledgement comes back.
	victim := onPathOf(tree["n1"], racks)
	t.Log("dropping what comes down to", victim.name)
	s.network.cut(victim, "tcp sport 7411")
	eventually(t, "n1 to move", func() bool { return !slices.Contains(s.awaitProgress()["n1"].Via, victim.name) })
	s.network.heal(victim)

	t.Log("killing the root and a node")
	root.kill()
	s.nodes[1].kill()
	root.start()
	s.nodes[1].start()
	s.awaitProgress()

	t.Log("isolating the root and a node")
	given := s.nodes[0].stderr.Count("cannot deliver")
	s.network.isolate(root, everyone...)
	s.network.isolate(s.nodes[0], everyone...)
	eventually(t, "n1 to give up its connection", func() bool { return s.nodes[0].stderr.Count("cannot deliver") > given })
	s.network.heal(everyone...)
	s.awaitProgress()

	s.shutDown(aggregators...)
	s.checkSamples("n2 unclean_exit")
	for _, what := range []string{"cluster", "group", "node"} {
		s.checkReduction(what)
	}
}
