package query

import (
	"strobe/metric"
	"strobe/store"
)

// SummaryQuery asks for totals over the period from From to To, to which runs are clipped.
type SummaryQuery struct {
	store.JobQuery
	By string `param:"by" enum:"user,account,partition,application" default:"user" placeholder:"KEY" help:"Total by user (the default), account, partition or application."`
	// Visible, if set, hides the runs that it rejects.
	Visible func(*metric.Job) bool `kong:"-"`
}

// SummaryRow is the totals of one user, account, partition or application. What is unknown is nil.
type SummaryRow struct {
	Key             *string  `json:"key"`
	Jobs            int      `json:"jobs"`
	NodeHours       float64  `json:"node_hours"`
	CoreHours       *float64 `json:"core_hours"`
	GPUHours        *float64 `json:"gpu_hours"`
	EnergyJoules    *float64 `json:"energy_joules"`
	WastedNodeHours *float64 `json:"wasted_node_hours"`
	CoveragePct     *float64 `json:"coverage_pct"`
}

// Summary is the answer to a SummaryQuery.
type Summary struct {
	// Rows are sorted by node-hours, the most first.
	Rows   []SummaryRow `json:"rows"`
	Damage Damage       `json:"damage,omitempty"`
}
