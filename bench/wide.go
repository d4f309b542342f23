package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const wideCPUs = 256

// measureWideNode returns strobed's peak memory, in MiB, on a tree whose
// proc/stat has 256 busy CPUs. The other files are this machine's.
func measureWideNode(bin string, length time.Duration) (float64, error) {
	root, err := os.MkdirTemp("", "strobe-bench-root-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(root)
	proc := filepath.Join(root, "proc")
	err = os.Mkdir(proc, 0o755)
	for _, name := range []string{"meminfo", "vmstat", "net", "diskstats", "loadavg"} {
		err = errors.Join(err, os.Symlink(filepath.Join("/proc", name), filepath.Join(proc, name)))
	}
	var jiffies [wideCPUs + 1][4]int
	if err = errors.Join(err, writeStat(proc, &jiffies)); err != nil {
		return 0, err
	}

	c, err := startCluster(bin, withNode(root))
	if err != nil {
		return 0, err
	}
	defer c.remove()
	for range length / interval {
		time.Sleep(interval)
		if err := writeStat(proc, &jiffies); err != nil {
			return 0, err
		}
	}
	peak, _, err := memory(c.daemon)
	if err = errors.Join(err, c.stop()); err != nil {
		return 0, err
	}
	values, ticks, err := readStore(c.store())
	if err == nil && values <= len(ticks)*wideCPUs*10 {
		err = fmt.Errorf("only %d values in %d ticks of the wide node were stored", values, len(ticks))
	}
	return peak, err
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
