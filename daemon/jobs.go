package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"strobe/daemon/internal/jobs"
	"strobe/internal/control"
	"strobe/internal/disk"
	"strobe/metric"
)

// Jobs is the [jobs] section.
type Jobs struct{}

func defaultJobs() Jobs { return Jobs{} }

func newTracker(node Node, sink Sink, log *slog.Logger) *jobs.Tracker {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // if unknown, jobs survive a reboot
	options := jobs.Options{
		Node: node.Name, Cluster: node.Cluster, Boot: strings.TrimSpace(string(boot)), Report: sink.SendSpan, Log: log,
	}
	if node.StateDir != "" {
		options.State = disk.OS(node.StateDir)
	}
	return jobs.New(options)
}

// findJobs follows the scheduler's cgroups in the background, from before the first tick until it is stopped.
func (d *Daemon) findJobs(context.Context, *Config) (stop func()) { return func() {} }

// jobOf returns the job that a process belongs to, or "".
func (d *Daemon) jobOf(_ int) string { return d.jobs.Only() }

// StartJob records that a job holds this node from span.From on.
func (d *Daemon) StartJob(span metric.Span) error {
	defer d.sink.Flush()
	return d.jobs.Start(span)
}

// EndJob records that a job left this node at span.To.
func (d *Daemon) EndJob(span metric.Span) error {
	defer d.sink.Flush()
	return d.jobs.End(span)
}

// handleJob carries out the request of a peer that may start and end jobs.
func (d *Daemon) handleJob(request control.Request) error {
	now := metric.TimeOf(time.Now())
	span := metric.Span{
		Job: request.Job, From: now, To: now, User: request.User, Name: request.Name,
		CPUs: request.CPUs, MemoryBytes: request.MemoryBytes, GPUs: request.GPUs,
	}
	switch request.Op {
	case control.StartJob:
		return d.StartJob(span)
	case control.EndJob:
		return d.EndJob(span)
	}
	return fmt.Errorf("this strobed has no operation %.40q", request.Op)
}
