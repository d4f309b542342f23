package aggregate

import (
	"context"

	"strobe/store"
)

// Accounting is a root's [accounting] section.
type Accounting struct{}

// keepJobs asks the scheduler about jobs, and scores those that end, until ctx ends.
func (a *aggregator) keepJobs(context.Context, *store.Writer) {}
