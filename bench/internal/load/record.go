// Package load stands in for many nodes. It records this machine while it is
// busy, and replays that through real senders, varied for each node.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers"
)

// step is the time between the readings of a Recording.
const step = 100 * time.Millisecond

// BasicSets are the six sets that every Linux host has.
var BasicSets = []string{"cpu", "meminfo", "vmstat", "netdev", "diskstats", "loadavg"}

// Recording is what every default sampler read on a busy machine.
type Recording struct{ sets []recordedSet }

type recordedSet struct {
	// floor is the set's default interval, if that is longer than the node's.
	floor    time.Duration
	readings []metric.Table
}

// Record takes readings for some time, while it sorts, writes files under dir and
// sends over loopback. An idle machine's rows would be nearly free.
func Record(dir string, length time.Duration) (*Recording, error) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	loaded := make(chan error, 2)
	go func() { loaded <- sortAndWrite(ctx, dir) }()
	go func() { loaded <- sendOverLoopback(ctx) }()

	var r Recording
	var open []samplers.Sampler
	config := samplers.DefaultConfig()
	for _, plan := range config.Plans(samplers.Host{Root: "/"}) {
		if !plan.Enabled || plan.OnChange {
			continue
		}
		if sampler, err := plan.Open(); err == nil { // or else this machine lacks the source
			defer sampler.Close()
			set := recordedSet{}
			if plan.Interval > time.Second {
				set.floor = plan.Interval
			}
			open, r.sets = append(open, sampler), append(r.sets, set)
		}
	}
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for range length / step {
		<-ticker.C
		for i, sampler := range open {
			var t metric.Table
			// The few readings in which a device or a column comes or goes are left out.
			if set := &r.sets[i]; sampler.Sample(&t) == nil && len(t.Rows) > 0 && (len(set.readings) == 0 || sameShape(&t, &set.readings[0])) {
				set.readings = append(set.readings, t)
			}
		}
	}
	stop()
	r.sets = slices.DeleteFunc(r.sets, func(s recordedSet) bool { return len(s.readings) < int(length/step)*3/4 })
	err := errors.Join(<-loaded, <-loaded)
	for _, name := range BasicSets {
		if !slices.ContainsFunc(r.sets, func(s recordedSet) bool { return s.readings[0].Schema.Set == name }) {
			err = errors.Join(err, fmt.Errorf("%s could not be recorded", name))
		}
	}
	return &r, err
}

func sameShape(a, b *metric.Table) bool {
	return a.Schema == b.Schema && slices.EqualFunc(a.Rows, b.Rows, func(a, b metric.Row) bool { return a.Instance == b.Instance })
}

func sortAndWrite(ctx context.Context, dir string) (err error) {
	const script = `seq 2000000 | sort -r -S 200M >"$0/sorted" && sync "$0/sorted" && gzip -1 <"$0/sorted" >/dev/null && rm "$0/sorted"`
	for err == nil && ctx.Err() == nil {
		err = exec.Command("sh", "-c", script, dir).Run()
	}
	return err
}

func sendOverLoopback(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn) // until the sender closes
			conn.Close()
		}
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer conn.Close()
	for message := make([]byte, 1<<18); err == nil && ctx.Err() == nil; time.Sleep(rand.N(2 * time.Millisecond)) {
		_, err = conn.Write(message[:1+rand.IntN(len(message))])
	}
	return err
}
