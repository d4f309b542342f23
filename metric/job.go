package metric

import (
	"errors"
	"fmt"
	"slices"
)

// Span is the time that one job held one node. A node reports it when the job
// starts and again when it ends; Cluster, Job, Node and From identify it.
type Span struct {
	Cluster string `json:"cluster,omitempty"`
	Job     string `json:"job"`
	Node    string `json:"node"`
	From    Time   `json:"from"`
	// To is the end or, while the span is open, the node's latest report.
	To   Time `json:"to"`
	Open bool `json:"open,omitempty"`
	// Inferred marks a span that is known only from rows tagged with the job.
	// It runs from the first of their ticks to the last.
	Inferred bool `json:"inferred,omitempty"`
	// Shared marks a span during which the node also held another job.
	Shared bool `json:"shared,omitempty"`

	User string `json:"user,omitempty"`
	Name string `json:"name,omitempty"`
	// CPUs, MemoryBytes and GPUs are the allocation on this node, 0 if unknown.
	CPUs        int    `json:"cpus,omitempty"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	GPUs        int    `json:"gpus,omitempty"`
}

// Validate reports why no store could hold s.
func (s *Span) Validate() error {
	if err := errors.Join(CheckJobID(s.Job), CheckNodeName(s.Node)); err != nil {
		return err
	}
	if s.Cluster != "" {
		if err := CheckClusterName(s.Cluster); err != nil {
			return err
		}
	}
	switch {
	case !s.From.Valid() || !s.To.Valid() || s.To < s.From:
		return fmt.Errorf("job %s runs from %s to %s", s.Job, s.From, s.To)
	case CleanText(s.User) != s.User || CleanText(s.Name) != s.Name:
		return fmt.Errorf("job %s: user and name must be UTF-8 of at most %d bytes", s.Job, MaxTextBytes)
	case s.CPUs < 0 || s.GPUs < 0:
		return fmt.Errorf("job %s has a negative allocation", s.Job)
	}
	return nil
}

// Job is one run of a job ID: spans that overlap in time. Its start is derived
// from them and may move as more nodes report, so it is no key.
type Job struct {
	ID      string
	Cluster string
	User    string
	Name    string
	Start   Time
	// End is the latest report while the job is running.
	End     Time
	Running bool
	// Spans is sorted by node and time, and those of one node do not overlap.
	Spans []Span
}

// Nodes returns the names of the job's nodes, sorted.
func (j *Job) Nodes() []string {
	nodes := make([]string, len(j.Spans))
	for i := range j.Spans {
		nodes[i] = j.Spans[i].Node
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
