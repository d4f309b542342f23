//go:build !race

package slurm

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"strobe/metric"
)

// One step spans both components, each of which has a job ID and a cgroup of its own.
func (s *site) testHeterogeneous(t *testing.T) {
	id := s.run(t, "exec burner srun burner -cpu 2s : burner -cpu 3s", "--nodelist=n1", "--mem=200M", ":", "--nodelist=n2", "--mem=300M")
	for _, part := range []struct {
		name, node string
		megabytes  uint64
	}{{id + "+0", "n1", 200}, {id + "+1", "n2", 300}} {
		job := s.runs(t, part.name, 1, inState("COMPLETED"))[0]
		equal(t, "spans", spans(job), part.node)
		equal(t, "memory", job.Spans[0].MemoryBytes>>20, part.megabytes)
		s.expectCPU(t, "job", job.ID, s.ownCPUSeconds(t, id, part.node))
		equal(t, "nodes that are scored", s.score(t, part.name).Job.Nodes, []string{part.node})
	}
}

// The job runs a step on both nodes, gives n2 back, and fails later.
func (s *site) testShrinking(t *testing.T) {
	id := s.submit(t, "srun burner -cpu 300ms; burner -until shrunk -pause 100ms; exit 3", "--nodes=2")
	t.Cleanup(func() { os.Remove("shrunk") })
	s.awaitOutput(t, id, "getrusage", 2)
	output(t, exec.Command("scontrol", "update", "JobId="+id, "NumNodes=1"))
	// Slurm starts nothing on n2 until the Epilog there has ended.
	next := s.submit(t, "exec burner -cpu 300ms", "--nodelist=n2", "--exclusive")
	other := s.runs(t, next, 1)[0]
	s.write(t, "shrunk", "", 0o644)
	s.awaitIdle(t)

	job := s.runs(t, id, 1, func(job metric.Job) bool { return strings.HasPrefix(job.ExitCode, "3:") })[0]
	equal(t, "spans", spans(job), "n1 n2")
	if t.Failed() {
		return
	}
	if kept, given := job.Spans[0], job.Spans[1]; given.To > other.Start || kept.To < other.End || given.Shared || other.Spans[0].Shared {
		t.Errorf("the job has %+v, and the next on n2 %+v", job.Spans, other.Spans)
	}
	equal(t, "nodes that are scored", s.score(t, id).Job.Nodes, []string{"n1", "n2"})
}
