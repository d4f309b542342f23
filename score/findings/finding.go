package findings

import "strobe/metric"

// Finding is something about a job that its owner could change.
type Finding struct {
	Kind string `json:"kind"`
	// Message gives the evidence in plain words, and Advice says what to try.
	Message string      `json:"message"`
	Advice  string      `json:"advice"`
	Nodes   []string    `json:"nodes"`
	From    metric.Time `json:"from"`
	To      metric.Time `json:"to"`
	// Resource is the one that the evidence is in, if there is one.
	Resource string `json:"resource,omitempty"`
	// Evidence has the figures behind the message, by names that end in their unit.
	Evidence map[string]float64 `json:"evidence"`
	// Ranks are the MPI ranks that it is about, the worst first and 100 at most.
	Ranks []int `json:"ranks,omitempty"`
	// OtherJobs names jobs that took part. It is for staff only.
	OtherJobs []string `json:"other_jobs,omitempty"`
}

// Group is some of a job's nodes that behaved alike.
type Group struct {
	Nodes []string `json:"nodes"`
	// Differs names the resources in which they differ from the largest group. It has
	// "coverage" for nodes with too little data to tell.
	Differs []string `json:"differs"`
}
