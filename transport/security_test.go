package transport

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

func newKey(t *testing.T) Security {
	path := filepath.Join(t.TempDir(), "key")
	if err := GenerateKey(path); err != nil {
		t.Fatal(err)
	}
	return Security{KeyFile: path}
}

func joinKeys(t *testing.T, keys ...Security) Security {
	var content []byte
	for _, key := range keys {
		line, err := os.ReadFile(key.KeyFile)
		if err != nil {
			t.Fatal(err)
		}
		content = append(content, line...)
	}
	path := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return Security{KeyFile: path}
}

func serve(t *testing.T, sink Sink, security Security) (Address, *testenv.Log) {
	log := new(testenv.Log)
	listener, err := Listen(t.Context(), "127.0.0.1:0", security)
	if err != nil {
		t.Fatal(err)
	}
	receiver, err := NewReceiver(NewHop("root"), sink, security, log.Logger())
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		receiver.Serve(t.Context(), listener)
	}()
	t.Cleanup(func() { <-done })
	return Address(listener.Addr().String()), log
}

func TestBothEndsProveTheKey(t *testing.T) {
	a, b := newKey(t), newKey(t)
	for name, c := range map[string]struct {
		node, root Security
		want       string
	}{
		"same key":                 {a, a, ""},
		"no key":                   {Security{}, Security{}, ""},
		"halfway through a change": {joinKeys(t, a, b), joinKeys(t, b, a), ""},
		"the root is a stranger":   {a, joinKeys(t, b, a), "different cluster key"},
		"the node is a stranger":   {joinKeys(t, b, a), a, "refused our cluster key"},
		"only the root has a key":  {Security{}, a, "the peer uses TLS"},
		"only the node has a key":  {a, Security{}, "the peer does not"},
	} {
		t.Run(name, func(t *testing.T) {
			address, _ := serve(t, newSink(), c.root)
			err := Probe(t.Context(), address, c.node)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestBadKeyFiles(t *testing.T) {
	key := newKey(t)
	if err := GenerateKey(key.KeyFile); err == nil || key.Validate() != nil {
		t.Errorf("a second keygen gave %v, and left %v", err, key.Validate())
	}
	open, garbage := newKey(t), newKey(t)
	if os.Chmod(open.KeyFile, 0o644) != nil || os.WriteFile(garbage.KeyFile, []byte("hunter2"), 0) != nil {
		t.Fatal("cannot spoil the keys")
	}
	for want, security := range map[string]Security{
		"open to every user": open, "not a key file": garbage, "does not exist": {KeyFile: key.KeyFile + "x"},
		"together with key_file": {KeyFile: key.KeyFile, Insecure: true},
	} {
		if err := security.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.2:1": "127.0.0.2:1", "localhost": "localhost:7411", "::1": "[::1]:7411", "[::1]:9": "[::1]:9",
		"agg1:7411": "needs a key", ":7411": "needs a key", "0.0.0.0:7411": "needs a key", "localhost.example:1": "needs a key",
		"": "bad", "a:b": "bad", "a:65536": "bad", "http://a:1": "bad", "a:1,b:1": "bad",
	} {
		var address Address
		got := "bad"
		if address.UnmarshalText([]byte(text)) == nil {
			got = string(address)
			if (&Security{}).Permits(address) != nil {
				got = "needs a key"
			}
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestBadPeerLosesOnlyItsOwnConnection(t *testing.T) {
	sink := newSink()
	address, log := serve(t, sink, Security{})
	node := startNode(t, SenderOptions{Upstream: Upstream{Addresses: []Address{address}}})
	node.send(t)
	open := func(name string) []byte {
		request, _ := json.Marshal(metric.Producer{Node: name, Epoch: "e"})
		return wire.AppendFrame(nil, wire.FrameOpen, 1, request)
	}
	for want, data := range map[string][]byte{
		"the limit is 16777216": []byte("\x05\x00\x00\x00\x01\xff\xff\xff\xff"),
		"unexpected frame":      wire.AppendFrame(nil, wire.FrameBatch, 1, []byte{1, 0}),
		"node n2: unknown":      wire.AppendFrame(open("n2"), wire.FrameBatch, 1, []byte{1, 0, 99}),
		"must start with a let": open("../../etc"),
	} {
		conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", string(address))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Write(append([]byte("STRB\x01\x01"), data...)); err != nil {
			t.Fatal(err)
		}
		log.Await(t, want)
		conn.Close()
		node.send(t)
	}
	node.finish(t, sink)
	if sink.rows() != 5 || node.log.Count("connected") != 1 {
		t.Errorf("%d rows; log:\n%s", sink.rows(), node.log.String())
	}
}

func TestBacklogLargerThanTheSocket(t *testing.T) {
	key, sink := newKey(t), newSink()
	address, _ := serve(t, sink, key)
	node := startNode(t, SenderOptions{Security: key, Upstream: Upstream{Addresses: []Address{address}, Buffer: 64 << 20}})
	for range 60_000 {
		node.send(t)
	}
	node.finish(t, sink)
	if sink.rows() != node.sent {
		t.Errorf("%d of %d rows arrived", sink.rows(), node.sent)
	}
}
