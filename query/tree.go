package query

import "strobe/metric"

// TreeFile is where in its store's directory a root keeps the Tree.
const TreeFile = "state/tree.json"

// Tree is who is connected where.
type Tree struct {
	Root string      `json:"root"`
	Time metric.Time `json:"time"`
	// Running is false once the root has stopped. It stays true if it was killed.
	Running bool     `json:"running"`
	Members []Member `json:"members"`
}

// Member is a node or a relay, as the root sees it. What is unknown is nil.
type Member struct {
	Name string `json:"name"`
	// Kind is "node" or "relay".
	Kind  string `json:"kind"`
	State string `json:"state"`
	// Via lists the aggregators from the member up to the root.
	Via      []string     `json:"via"`
	LastTick *metric.Time `json:"last_tick"`
	// Lag is the age of LastTick, allowing for ClockOffset.
	Lag           *float64 `json:"lag_seconds"`
	ClockOffset   *float64 `json:"clock_offset_seconds"`
	BufferedBytes *int     `json:"buffered_bytes"`
}

// The states of a Member.
const (
	Connected = "connected"
	// Silent is for a node that is gone without a goodbye, or is overdue.
	Silent  = "silent"
	Stopped = "stopped"
)
