package aggregate

import (
	"context"
	"sync"

	"strobe/aggregate/internal/accounting"
	"strobe/aggregate/internal/scoring"
	"strobe/internal/disk"
	"strobe/store"
)

// Accounting is a root's [accounting] section.
type Accounting = accounting.Config

// keepJobs asks the scheduler about jobs, and scores those that end, until ctx ends.
func (a *aggregator) keepJobs(ctx context.Context, writer *store.Writer) {
	dir := a.config.Store.Dir
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { accounting.Poll(ctx, a.config.Accounting, disk.OS(dir), writer, a.log) })
	scoring.Run(ctx, scoring.Options{
		Config: a.config.Score, Dir: disk.OS(dir), Writer: writer, Reader: writer.Reader,
		UserName: accounting.NewUsers().Name, Log: a.log,
	})
}
