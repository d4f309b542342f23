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

const (
	wideCPUs = 256
	// wideQueues is how many interrupt lines a ConnectX adapter takes at most.
	wideQueues = 63
	cpuDir     = "/sys/devices/system/cpu"
)

// wideCounters are those of a node with 256 busy CPUs. The first are their sums.
type wideCounters [wideCPUs + 1][4]int

// advance adds some time to each CPU.
func (c *wideCounters) advance(interval time.Duration) {
	const jiffy = 10 * time.Millisecond
	for cpu := 1; cpu <= wideCPUs; cpu++ {
		for range interval / jiffy {
			state := rand.IntN(4)
			c[cpu][state]++
			c[0][state]++
		}
	}
}

// stat returns the content of /proc/stat.
func (c *wideCounters) stat() []byte {
	var text []byte
	for i, j := range c {
		name := fmt.Sprint("cpu", i-1)
		if i == 0 {
			name = "cpu "
		}
		text = fmt.Appendf(text, "%s %d %d %d %d 0 0 0 0 0 0\n", name, j[0], j[1], j[2], j[3])
	}
	return fmt.Appendf(text, "intr 1%s\nctxt 1\nbtime 1\nprocesses 1\nprocs_running 1\nprocs_blocked 0\n", strings.Repeat(" 0", 8192))
}

// interrupts returns the content of /proc/interrupts. Each queue of an adapter interrupts one CPU, and the kernel's own lines all.
func (c *wideCounters) interrupts() []byte {
	text := []byte("     ")
	for cpu := range wideCPUs {
		text = fmt.Appendf(text, "      CPU%-2d", cpu)
	}
	line := func(label any, description string, count func(cpu int) int) {
		text = fmt.Appendf(text, "\n%4v:", label)
		for cpu := range wideCPUs {
			text = fmt.Appendf(text, " %10d", count(cpu))
		}
		text = fmt.Appendf(text, "  %s", description)
	}
	for queue := range wideQueues {
		line(100+queue, fmt.Sprintf("IR-PCI-MSI %d-edge      mlx5_comp%[1]d@pci:0000:3b:00.0", queue), func(cpu int) int {
			if cpu != queue {
				return 0
			}
			return c[cpu+1][0]
		})
	}
	for state, label := range []string{"LOC", "RES", "CAL", "TLB"} {
		line(label, "Interrupts of the kernel", func(cpu int) int { return c[cpu+1][state] })
	}
	return append(text, '\n')
}

// simulateWideNode keeps up a tree under root whose proc/stat has 256 busy CPUs,
// until ctx ends. The other files are this machine's.
func simulateWideNode(ctx context.Context, root string, interval time.Duration) {
	proc := filepath.Join(root, "proc")
	harness.Check(os.MkdirAll(proc, 0o755))
	for _, name := range []string{"meminfo", "vmstat", "net", "diskstats", "loadavg"} {
		harness.Check(os.Symlink(filepath.Join("/proc", name), filepath.Join(proc, name)))
	}
	var counters wideCounters
	replace := func() error {
		counters.advance(interval)
		temporary := filepath.Join(proc, "stat.new")
		return errors.Join(os.WriteFile(temporary, counters.stat(), 0o644), os.Rename(temporary, filepath.Join(proc, "stat")))
	}
	harness.Check(replace())
	go func() {
		for ctx.Err() == nil && replace() == nil {
			time.Sleep(interval)
		}
	}()
}

// showWideNode puts files of 256 busy CPUs in place of the kernel's, and keeps them up in dir until ctx ends.
// They are rewritten in place, since ldmsd keeps them open, and at a moment in each second when no sampler reads.
func showWideNode(ctx context.Context, view *mountView, dir string) {
	cpus := filepath.Join(dir, "cpu")
	for _, path := range frequencyFiles(cpus, wideCPUs) {
		harness.Check(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("2450000\n"), 0o644))
	}
	for _, name := range []string{"online", "possible", "present"} {
		harness.Check(os.WriteFile(filepath.Join(cpus, name), fmt.Appendf(nil, "0-%d\n", wideCPUs-1), 0o644))
	}
	var counters wideCounters
	stat, interrupts := filepath.Join(dir, "stat"), filepath.Join(dir, "interrupts")
	rewrite := func() error {
		counters.advance(time.Second)
		return errors.Join(overwrite(stat, counters.stat()), overwrite(interrupts, counters.interrupts()))
	}
	harness.Check(rewrite())
	view.bind(cpus, cpuDir)
	view.bind(stat, "/proc/stat")
	view.bind(interrupts, "/proc/interrupts")
	go func() {
		for ctx.Err() == nil && rewrite() == nil {
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 3*time.Second/4)))
		}
	}()
}

// overwrite never leaves the file empty. The content must be no shorter than the last.
func overwrite(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// frequencyFiles returns the paths that the set cpufreq reads, for so many CPUs under dir.
func frequencyFiles(dir string, cpus int) (paths []string) {
	for cpu := range cpus {
		for _, name := range []string{"scaling_cur_freq", "scaling_max_freq"} {
			paths = append(paths, filepath.Join(dir, fmt.Sprint("cpu", cpu), "cpufreq", name))
		}
	}
	return paths
}
