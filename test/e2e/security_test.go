package e2e

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestMismatchedSecurityDeliversNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		rootKey, nodeKey bool
		advice           string
	}{
		"another key":      {true, true, "copy the same key file to both ends"},
		"only root on TLS": {true, false, "give both the same [security] key_file"},
		"only node on TLS": {false, true, "give both the same [security] key_file"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			if test.rootKey {
				c.useNewKey()
			}
			root := c.startRoot("")
			c.security = ""
			if test.nodeKey {
				c.useNewKey()
			}
			c.startNode("n1", onlyLoadavg).stderr.Await(t, test.advice)
			root.stderr.Await(t, test.advice)
			root.stop()
			lacks(t, root.stderr.String(), "node connected")
			equal(t, "rows", c.query("loadavg"), nil)
		})
	}
}

func TestOnlyLoopbackWithoutAKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.listen, c.upstream = "192.0.2.1:7411", "192.0.2.1:7411"
	root, node := c.rootConfig(""), c.nodeConfig("n1", "")
	advice := []string{"192.0.2.1:7411 is not a loopback address", "strobe keygen", "key_file"}
	// Only a program whose check refuses the address is started with it.
	for _, flags := range [][]string{{"--check"}, nil} {
		fails(t, command("strobe", append([]string{"aggregate", "--config", root}, flags...)...), 1, append(advice, "root.toml:2:")...)
		fails(t, command("strobed", append([]string{"--config", node}, flags...)...), 1, append(advice, "node.toml:8:")...)
	}
	if _, err := os.Stat(c.store); err == nil {
		t.Error("the refused root made a store")
	}

	c.useNewKey()
	contains(t, strobe(t, "aggregate", "--check", "--config", c.rootConfig("")), "is valid")
	start(t, command("strobed", "--check", "--config", c.nodeConfig("n1", ""))).expect(0)
}

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	const greeting = "STRB\x01\x01"
	c := newCluster(t)
	root, node := c.startRoot(""), c.startNode("n1", onlyLoadavg)
	node.stderr.Await(t, "msg=connected")
	open := func(payload string) string {
		return greeting + "\x01\x00\x00\x00\x01\x00\x00\x00" + string([]byte{byte(len(payload))}) + payload
	}
	for logged, sent := range map[string]string{
		"does not speak Strobe's protocol": "GET / HTTP/1.1\r\n\r\n",
		"upgrade the older one":            "STRB\x08\x09",
		"unknown frame type 200":           greeting + "\xc8\x00\x00\x00\x01\x00\x00\x00\x00",
		"the limit is 16777216":            greeting + "\x05\x00\x00\x00\x01\x01\x00\x00\x01",
		"the limit is 65536":               greeting + "\x01\x00\x00\x00\x01\x00\x01\x00\x01",
		"a bad frame of type 1":            open("{{{"),
		"node n2: ":                        open(`{"node":"n2","epoch":"e"}`) + "\x05\x00\x00\x00\x01\x00\x00\x00\x04\xff\xff\xff\xff",
	} {
		conn, err := net.Dial("tcp", c.listen)
		check(t, err)
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(conn, sent)
		check(t, err)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the connection stayed open after %q", sent)
		}
		conn.Close()
		root.stderr.Await(t, logged)
	}
	c.awaitFreshRows("loadavg")
	lacks(t, node.stderr.String(), "cannot deliver")
}

func TestKeygen(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	first, second := filepath.Join(dir, "new/folder/a.key"), filepath.Join(dir, "b.key")
	equal(t, "standard output", strobe(t, "keygen", first)+strobe(t, "keygen", second), "")
	key := read(t, first)
	if key == read(t, second) {
		t.Error("two keys are the same")
	}
	info, err := os.Stat(first)
	check(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	fails(t, command("strobe", "keygen", first), 1, "exists")
	equal(t, "the first key", read(t, first), key)

	check(t, os.Chmod(first, 0o644))
	config := write(t, dir, "node.toml", "[security]\nkey_file = '"+first+"'\n")
	fails(t, command("strobed", "--check", "--config", config), 1, "node.toml:2:", "chmod")
}
