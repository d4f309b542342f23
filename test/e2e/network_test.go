package e2e

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// network is hosts in namespaces, around a bridge in a namespace of its own. It
// has no link to the machine's network, and no route beyond its one subnet.
type network struct {
	t           *testing.T
	ip, nft     string
	prefix, hub string
	hosts       int
}

func newNetwork(t *testing.T) *network {
	testenv.Root(t)
	n := &network{t: t, ip: testenv.Program(t, "ip"), nft: testenv.Program(t, "nft"), prefix: "strobe-" + rand.Text()[:8] + "-"}
	n.hub = n.addNamespace("hub")
	n.run("-n", n.hub, "link", "add", "hub", "up", "type", "bridge")
	return n
}

func (n *network) run(args ...string) {
	n.t.Helper()
	if output, err := exec.Command(n.ip, args...).CombinedOutput(); err != nil {
		n.t.Fatalf("ip %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

func (n *network) addNamespace(name string) string {
	namespace := n.prefix + name
	n.run("netns", "add", namespace)
	n.t.Cleanup(func() { n.run("netns", "delete", namespace) })
	return namespace
}

func (n *network) addHost(name string) (namespace, ip string) {
	n.hosts++
	namespace, ip = n.addNamespace(name), fmt.Sprint("192.0.2.", n.hosts)
	n.run("-n", n.hub, "link", "add", "to-"+name, "up", "master", "hub", "type", "veth", "peer", "name", "eth0", "netns", namespace)
	n.run("-n", namespace, "address", "add", ip+"/24", "dev", "eth0")
	n.run("-n", namespace, "link", "set", "eth0", "up")
	n.run("-n", namespace, "link", "set", "lo", "up")
	return namespace, ip
}

// enter has cmd run in a namespace, as the same process, so that signals reach it.
func (n *network) enter(namespace string, cmd *exec.Cmd) {
	cmd.Path, cmd.Args = n.ip, append([]string{n.ip, "netns", "exec", namespace}, cmd.Args...)
}

// cut drops the packets that match on their way into a host, with no word to the sender.
func (n *network) cut(h *host, match string) {
	n.t.Helper()
	n.run("netns", "exec", h.namespace, n.nft, "add table inet cut; "+
		"add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in "+match+" drop")
}

// isolate cuts a host off from the others in both directions.
func (n *network) isolate(h *host, others ...*host) {
	n.t.Helper()
	n.cut(h, "iifname eth0")
	ip, _, _ := strings.Cut(h.address, ":")
	for _, other := range others {
		if other != h {
			n.cut(other, "ip saddr "+ip)
		}
	}
}

func (n *network) heal(hosts ...*host) {
	n.t.Helper()
	for _, h := range hosts {
		n.run("netns", "exec", h.namespace, n.nft, "flush ruleset")
	}
}
