package transport

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
	"strobe/transport/internal/wire"
)

func TestABoostAndTheEndReachANodeThatDelaysAcks(t *testing.T) {
	t.Parallel()
	key, sink, boosts := newKey(t), newSink(), make(chan Boost, 1)
	listener, err := Listen(t.Context(), "127.0.0.1:0", key)
	if err != nil {
		t.Fatal(err)
	}
	receiver, err := NewReceiver(NewHop("root"), sink, key, new(testenv.Log).Logger())
	if err != nil {
		t.Fatal(err)
	}
	go receiver.Serve(t.Context(), listener)
	node := startNode(t, SenderOptions{
		Upstream: Upstream{Addresses: []Address{Address(listener.Addr().String())}}, Security: key,
		DelayAcks: true, Boost: func(request Boost) { boosts <- request },
	})
	// The root answers at once, so batches that stay are a sign of delayed acknowledgements.
	waiting := func() uint64 {
		node.mu.Lock()
		defer node.mu.Unlock()
		return node.current.backlog.Newest() + 1 - node.current.backlog.Oldest()
	}
	for sink.rows() < max(1, node.sent) || waiting() < maxDelayedBatches {
		node.send(t)
		if node.sent > 60 {
			t.Fatal("the node never delayed an acknowledgement")
		}
		time.Sleep(steadyGap/3 + 50*time.Millisecond)
	}
	receiver.Boost(Boost{Node: "n1"})
	select {
	case <-boosts:
	case <-time.After(time.Minute):
		t.Fatal("the boost waits for the next batch")
	}
	node.finish(t, sink)
}

func TestAnAcknowledgementIsTooShortToWakeANode(t *testing.T) {
	const inAThousandYears = uint64(1000 * 365.25 * 24 * 3600)
	if frame := wire.AppendAck(nil, math.MaxUint32, wire.Ack{Received: inAThousandYears, Durable: inAThousandYears}); len(frame) > wire.UsualAckBytes {
		t.Errorf("it has %d bytes", len(frame))
	}
}

func TestNodesSendInStepOnlyWhileTheyAreFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := newNetwork(t, newSink())
		network.receiver.TakeInStep(8)
		var nodes []*node
		expect := func(want bool) {
			t.Helper()
			synctest.Wait()
			for i, n := range nodes {
				if n.InStep() != want {
					t.Fatalf("node %d of %d: in step is %t", i+1, len(nodes), !want)
				}
			}
		}
		for len(nodes) < 10 {
			nodes = append(nodes, startNode(t, SenderOptions{Node: fmt.Sprint("n", len(nodes)), Dial: network.dial}))
			expect(len(nodes) <= 8)
		}
		for len(nodes) > 1 {
			if err := nodes[0].closeWithin(time.Minute); err != nil {
				t.Fatal(err)
			}
			nodes = nodes[1:]
			expect(len(nodes) <= 6)
		}
	})
}
