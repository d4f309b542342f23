package gpu

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"strobe/internal/wake"
	"strobe/metric"
	"strobe/samplers/internal/command"
)

// Bounds on what a faulty program can make us hold.
const (
	maxGPUs     = 256
	longestLine = 4096
)

// gpuSample is the latest line about one GPU.
type gpuSample struct {
	address string
	values  metric.Vector
	at      time.Time
}

// latestSamples is written by a child's reader, and outlasts the child.
type latestSamples struct {
	mu sync.Mutex
	// list is sorted by address.
	list   []gpuSample
	latest time.Time
}

func (r *latestSamples) store(next gpuSample) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = next.at
	i, found := slices.BinarySearchFunc(r.list, next.address, func(old gpuSample, address string) int {
		return strings.Compare(old.address, address)
	})
	if found {
		r.list[i] = next
	} else if len(r.list) < maxGPUs {
		r.list = slices.Insert(r.list, i, next)
	}
}

func (r *latestSamples) lastHeard() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// child is one run of nvidia-smi.
type child struct {
	process *command.Process
	started time.Time
	// done is closed once the process has gone, and the rest may be read.
	done chan struct{}
	// errorLine is the first line that was not about a GPU: nvidia-smi writes
	// its errors to standard output.
	errorLine string
	err       error
}

func startChild(spec command.Spec, q query, into *latestSamples, now func() time.Time) (*child, error) {
	process, err := command.Start(spec)
	if err != nil {
		return nil, err
	}
	c := &child{process: process, started: now(), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		defer process.Close()
		lines := bufio.NewScanner(process.Stdout)
		lines.Buffer(nil, longestLine)
		for lines.Scan() {
			if address, values, ok := q.parse(lines.Text()); ok {
				into.store(gpuSample{address, values, now()})
			} else if c.errorLine == "" {
				c.errorLine = strings.TrimSpace(lines.Text())
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			c.errorLine = "a line is too long"
			process.Close()
		}
		c.err = process.Wait()
	}()
	return c, nil
}

func (c *child) hasEnded() bool { return wake.Closed(c.done) }

// failure says why a child that has ended gives no readings.
func (c *child) failure() error {
	err := cmp.Or(c.err, errors.New("exit status 0"))
	if c.errorLine == "" {
		return fmt.Errorf("nvidia-smi: %w", err)
	}
	return fmt.Errorf("nvidia-smi: %.200s (%w)", c.errorLine, err)
}
