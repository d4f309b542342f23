package growth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"strobe/bench/internal/harness"
	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/metric/recordset"
	"strobe/transport"
)

// liveRoot is a root whose nodes all run job 1. They sample so seldom that the root is idle while it is asked.
type liveRoot struct {
	server
	cluster *harness.Cluster
	senders []*transport.Sender
}

func (s *Site) runningRoot() *liveRoot {
	if s.root != nil {
		return s.root
	}
	address := s.FreeAddress()
	r := &liveRoot{cluster: harness.StartCluster(s.programs.Bin, s.Dir, fmt.Sprintf("http = { listen = %q, munge = false }", address))}
	s.root = r
	upstream := transport.DefaultUpstream()
	upstream.Addresses = []transport.Address{transport.Address(r.cluster.Address)}
	for i := range s.nodes {
		node := fmt.Sprintf("n%05d", i)
		var sender *transport.Sender
		sender = harness.Must(transport.NewSender(transport.SenderOptions{
			Node: node, Upstream: upstream, Security: transport.Security{KeyFile: r.cluster.Key()}, Log: slog.New(slog.DiscardHandler),
			Records: func() bool { return true }, Record: func(request transport.RecordRequest) { go sendReceipt(sender, request) },
		}))
		r.senders = append(r.senders, sender)
		harness.Check(harness.Await(sender.Err))
		sendRecentRows(sender, node)
	}
	r.server = server{r.cluster.Root, "http://" + address, s.createToken(r.cluster.Store())}
	harness.Check(harness.Await(func() error {
		if bytes.Count(r.request(http.MethodGet, "tree"), []byte(`"last_tick":"`)) < len(s.nodes) {
			time.Sleep(200 * time.Millisecond)
			return errors.New("the tree lacks some nodes")
		}
		return nil
	}))
	return r
}

func sendRecentRows(sender *transport.Sender, node string) {
	const interval, ticks = time.Minute, 5
	last := metric.TimeOf(time.Now()).Truncate(interval)
	first := last.Add(-ticks * interval)
	cpu := rowtext.Schema("cpu", "+user_ms", "+nice_ms", "+system_ms", "+irq_ms", "+softirq_ms", "+idle_ms", "online_cpus")
	memory := rowtext.Schema("meminfo", "mem_total_bytes", "mem_available_bytes")
	send := func(schema *metric.Schema, tick metric.Time, instance string, values ...uint64) {
		table := metric.Table{Schema: schema, Time: tick, Interval: interval}
		row := table.Add(instance)
		for i, value := range values {
			row.SetUint(i, value)
		}
		harness.Check(sender.Send(&table))
	}
	for tick := first; tick <= last; tick = tick.Add(interval) {
		busy := uint64(tick.Sub(first).Milliseconds())
		send(cpu, tick, metric.AllInstances, 3*busy, 0, 0, 0, 0, busy, 4)
		send(memory, tick, "", 8<<30, 2<<30)
	}
	harness.Check(sender.SendSpan(metric.Span{Job: "1", Node: node, User: "u1", From: first, To: last, Open: true}))
	sender.Flush()
}

// sendReceipt answers as a flight recorder does whose rows an earlier request has stored.
func sendReceipt(sender *transport.Sender, request transport.RecordRequest) {
	receipt := recordset.Receipt{Request: request.ID, Ticks: metric.Period{From: request.From, To: request.To}}
	_ = sender.Send(receipt.Table(metric.TimeOf(time.Now()), request.Job)) // the root then reports that there was no answer
	sender.Flush()
}

func (r *liveRoot) close() {
	abandoned, cancel := context.WithCancel(context.Background())
	cancel()
	for _, sender := range r.senders {
		_ = sender.Close(abandoned) // it says that it could not finish
	}
	r.cluster.Remove()
}
