package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"strobe/metric"
	"strobe/samplers"
)

// recordBusyMeminfo reads meminfo once a second while a workload takes and
// frees memory and writes files. An idle machine's rows would be nearly free.
func recordBusyMeminfo(readings int) ([]metric.Table, error) {
	dir, err := os.MkdirTemp("", "strobe-bench-load-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	loaded := make(chan error)
	go func() {
		var err error
		for err == nil && ctx.Err() == nil {
			err = exec.Command("sh", "-c", `seq 5000000 | sort -r -S 300M >"$0/sorted"`, dir).Run()
		}
		loaded <- err
	}()

	config := samplers.DefaultConfig()
	var recording []metric.Table
	for _, plan := range config.Plans(samplers.Host{Root: "/"}) {
		for plan.Name == "meminfo" && err == nil && len(recording) < readings {
			time.Sleep(time.Second)
			reading := samplers.ReadOnce(ctx, []samplers.Plan{plan})[0]
			recording, err = append(recording, reading.Table), reading.Err
		}
	}
	stop()
	return recording, cmp.Or(<-loaded, err)
}

// replay gives each node the recording from another point, shifted by amounts of its own.
type replay struct {
	recording []metric.Table
	shifts    [][]uint64
	table     metric.Table
}

func newReplay(recording []metric.Table, nodes int) *replay {
	r := &replay{recording: recording, shifts: make([][]uint64, nodes)}
	r.table.Schema = recording[0].Schema
	for node := range r.shifts {
		for _, value := range recording[0].Rows[0].Bits {
			r.shifts[node] = append(r.shifts[node], 4096*rand.Uint64N(value/4096/8+1))
		}
	}
	return r
}

// next returns a node's table, which is good until the next call.
func (r *replay) next(node int, tick metric.Time) *metric.Table {
	recorded := r.recording[(node+int(tick.UTC().Unix()))%len(r.recording)].Rows[0]
	r.table.Reset(r.table.Schema)
	r.table.Time, r.table.Offset, r.table.Interval = tick, metric.Offset(100+rand.IntN(100)), time.Second
	row := r.table.Add("")
	for i, shift := range r.shifts[node] {
		row.SetUint(i, recorded.Bits[i]+shift)
	}
	return &r.table
}
