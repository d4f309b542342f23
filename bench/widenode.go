package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"strobe/bench/internal/harness"
)

const wideCPUs = 256

// simulateWideNode keeps up a tree under root whose proc/stat has 256 busy CPUs,
// until ctx ends. The other files are this machine's.
func simulateWideNode(ctx context.Context, root string, interval time.Duration) {
	proc := filepath.Join(root, "proc")
	harness.Check(os.MkdirAll(proc, 0o755))
	for _, name := range []string{"meminfo", "vmstat", "net", "diskstats", "loadavg"} {
		harness.Check(os.Symlink(filepath.Join("/proc", name), filepath.Join(proc, name)))
	}
	var jiffies [wideCPUs + 1][4]int
	harness.Check(writeStat(proc, &jiffies))
	go func() {
		for ctx.Err() == nil && writeStat(proc, &jiffies) == nil {
			time.Sleep(interval)
		}
	}()
}

// writeStat advances the CPUs by one tick and replaces the file.
func writeStat(proc string, jiffies *[wideCPUs + 1][4]int) error {
	for cpu := 1; cpu <= wideCPUs; cpu++ {
		for range 10 {
			state := rand.IntN(4)
			jiffies[cpu][state]++
			jiffies[0][state]++
		}
	}
	var stat strings.Builder
	for i, j := range jiffies {
		name := fmt.Sprint("cpu", i-1)
		if i == 0 {
			name = "cpu "
		}
		fmt.Fprintf(&stat, "%s %d %d %d %d 0 0 0 0 0 0\n", name, j[0], j[1], j[2], j[3])
	}
	fmt.Fprintf(&stat, "intr 1%s\nctxt 1\nbtime 1\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n", strings.Repeat(" 0", 8192))
	temporary := filepath.Join(proc, "stat.new")
	return errors.Join(os.WriteFile(temporary, []byte(stat.String()), 0o644), os.Rename(temporary, filepath.Join(proc, "stat")))
}
