// Package store keeps rows and jobs in a directory, and reads them back.
package store

import "strobe/metric"

// Query selects rows of one set. Its other fields narrow it when they are set.
type Query struct {
	Set string
	// Metrics are the columns wanted, in this order. One that a node or the
	// whole set lacks comes back as nulls.
	Metrics   []string
	Nodes     []string
	Instances []string
	// From and To bound the rows' ticks, both inclusive. A To of 0 is no bound.
	From, To metric.Time
	// Margin widens those bounds by this many sampling intervals on each side,
	// to reach the readings that enclose a period. An unknown interval counts
	// as five minutes.
	Margin int
}
