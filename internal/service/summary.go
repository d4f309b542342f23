package service

import (
	"context"
	"errors"

	"strobe/metric"
	"strobe/store"
)

// SummaryQuery asks for totals over the period from From to To, to which runs are clipped.
type SummaryQuery struct {
	store.JobQuery
	// By is "user", "account", "partition" or "application".
	By string
	// Visible is JobQuery's.
	Visible func(*metric.Job) bool `json:"-"`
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

// Summary implements Service.
func (l Local) Summary(context.Context, SummaryQuery) ([]SummaryRow, error) {
	return nil, errors.ErrUnsupported
}
