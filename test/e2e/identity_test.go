package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

const aggregatorRole = "strobe-aggregator"

func TestSiteCA(t *testing.T) {
	t.Parallel()
	s, ca := newSite(t), newAuthority(t)
	s.security = ca.issue("root", aggregatorRole)
	root := s.root("")
	s.security = ca.issue("rack", aggregatorRole)
	rack := s.host("rack")
	fails(t, rack.aggregate(upstreamOf(root)+rack.tier(rack)).command(), 1, "tier.key_file", "strobe keygen")
	gossipKey := filepath.Join(s.dir, "gossip.key")
	strobe(t, "keygen", gossipKey)
	rack.aggregate(upstreamOf(root) + rack.tier(rack) + fmt.Sprintf("key_file = %q\n", gossipKey)).start()
	contains(t, diagnose(t, doctor(rack.config, "--root", tempDir(t)))["upstream"], "working: ", "accepts the other's certificate")
	s.security, s.upstream = ca.issue("n1"), rack.address
	s.addNodes(1, upstreamOf(rack))
	s.awaitProgress()

	// Each program checks its own certificate as it starts.
	fails(t, withConfig("node", s.nodeConfig("n2", "")), 1, `does not allow the node name "n2"`)
	fails(t, s.host("posing").aggregate(upstreamOf(root)).command(), 1, "security.cert", "OU="+aggregatorRole)

	// So, to see the other end refuse, the certificate is replaced once it runs.
	ofN1, other := s.security, newSite(t)
	late := other.host("late")
	other.security = ca.issue("n2")
	borrower := other.node("n2", 20, upstreamOf(late))
	replaceCertificate(t, other.security, ofN1)
	other.security = ca.issue("posing", aggregatorRole)
	posing := other.relay("posing", upstreamOf(late))
	replaceCertificate(t, other.security, ofN1)
	other.security = ca.issue("n3")
	trusting := other.node("n3", 30, upstreamOf(posing))
	other.security = newAuthority(t).issue("n4")
	stranger := other.node("n4", 40, upstreamOf(rack))
	other.security = ca.issue("late", aggregatorRole)
	late.aggregate(upstreamOf(root)).start()

	borrower.stderr.Await(t, "does not allow the node name")
	late.stderr.Await(t, "does not allow the node name")
	late.stderr.Await(t, "is not an aggregator's")
	trusting.stderr.Await(t, "is not an aggregator's")
	stranger.stderr.Await(t, "certificate")
	s.shutDown(rack, root)
	s.checkSamples()
	equal(t, "nodes in the store", slices.Compact(columns(s.query("file"), "node")), []string{"n1"})
}

func TestClusterKeyRotatesWithNoRestart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.useNewKey()
	newKey := read(t, pathOf(s.security, "key_file"))
	s.useNewKey()
	file := pathOf(s.security, "key_file")
	oldKey := read(t, file)
	root := s.root("")
	relays := s.gossipingTier(upstreamOf(root), "a", "b")
	s.addNodes(2, upstreamOf(relays[0]))
	s.awaitProgress()
	for step, keys := range []string{oldKey + newKey, newKey + oldKey, newKey} {
		writeSecret(t, file, keys)
		for _, h := range relays {
			eventually(t, "gossip to read the keys", func() bool { return h.stderr.Count("the gossip keys changed") > step })
		}
	}
	for _, h := range slices.Concat(relays, s.nodes) {
		lacks(t, h.stderr.String(), "cluster key")
	}

	// A relay that has only ever had the new key joins, and everyone has to move to it.
	c := s.host("c")
	c.aggregate(c.tier(relays[0]) + upstreamOf(root)).start()
	awaitTier(relays[0], relays[1], c)
	relays[0].stop()
	relays[1].stop()
	s.awaitProgress()

	behind := newSite(t)
	behind.security = fmt.Sprintf("[security]\nkey_file = %q\n", writeSecret(t, filepath.Join(behind.dir, "old.key"), oldKey))
	behind.node("n9", 90, upstreamOf(c)).stderr.Await(t, "cluster key")
	s.shutDown(c, root)
	s.checkSamples()
}

func TestGossipStaysOnLoopbackWithoutAKey(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	h := s.host("rack")
	loopback := fmt.Sprintf("gossip = %q\n", h.gossip)
	for place, keys := range map[string]string{
		"5: tier.gossip":    "gossip = '192.0.2.1:7412'\n",
		"4: tier.gossip":    "",
		"6: tier.join":      loopback + "join = ['192.0.2.1:7412']\n",
		"6: tier.advertise": loopback + "advertise = '192.0.2.1'\n",
	} {
		// A start runs this same check first. Were it broken, a start would dial the address.
		h.aggregate("[tier]\n" + keys)
		fails(t, withConfig(h.role, h.config, "--check"), 1, "rack.toml:"+place, "is not a loopback address", "strobe keygen")
	}
}
