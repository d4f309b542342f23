package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
)

// busySet is a table whose first columns move on every tick.
type busySet struct {
	metric.Table
	moving int
	step   func() uint64
}

func newBusySet(name string, rows, columns, moving int, step func() uint64) *busySet {
	s := &busySet{Table: metric.Table{Schema: &metric.Schema{Set: name}, Interval: time.Second}, moving: moving, step: step}
	for i := range columns {
		s.Schema.Metrics = append(s.Schema.Metrics, metric.Metric{Name: fmt.Sprint("m", i), Kind: metric.Counter})
	}
	for i := range rows {
		row := s.Add(fmt.Sprint(i))
		for column := range columns {
			row.SetUint(column, 1<<40)
		}
	}
	return s
}

// The node is busier than a real one: half of every CPU's times, and a third of
// 1,700 other values, move by a random amount each second.
func TestDefaultBufferHoldsTwoHoursOfA128CPUNode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	sets := []*busySet{
		newBusySet("cpu", 129, 10, 5, func() uint64 { return 10 * random.Uint64N(40) }),
		newBusySet("rest", 57, 30, 10, func() uint64 { return random.Uint64N(1 << random.IntN(33)) }),
	}
	var log testenv.Log
	sender, err := NewSender(SenderOptions{
		Node: "n1", Upstream: DefaultUpstream(), Log: log.Logger(),
		Dial: func(context.Context, Address) (net.Conn, error) { return nil, errors.New("down") },
	})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 * 60 * 60 {
		for _, set := range sets {
			set.Time, set.Offset = set.Time.Add(time.Second), metric.Offset(random.IntN(500))
			for _, row := range set.Rows {
				for column := range set.moving {
					row.Bits[column] += set.step()
				}
			}
			if err := sender.Send(&set.Table); err != nil {
				t.Fatal(err)
			}
		}
		sender.Flush()
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	_ = sender.Close(stopped)
	t.Logf("two hours take %.1f MiB", float64(sender.current.backlog.Bytes())/(1<<20))
	if log.Count("the buffer is full") > 0 {
		t.Error("the buffer overflowed")
	}
}
