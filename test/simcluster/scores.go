package simcluster

import (
	"context"
	"errors"
	"log/slog"

	"strobe/metric"
	"strobe/quantity"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// StoreScores scores the jobs that have ended in the store in dir, as its root would have.
func (c *Cluster) StoreScores(ctx context.Context, dir string) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	var records []metric.Scored
	for run, err := range reader.Runs(ctx, store.JobQuery{}) {
		if err != nil {
			return err
		}
		if run.Running {
			continue
		}
		report, err := score.Compute(ctx, reader, run.Job, score.Config{})
		if err != nil {
			return err
		}
		record, err := storedscore.Encode(&run, report, score.Config{}, c.End)
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	w, err := store.Open(quantity.StoreConfig(dir), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(w.AppendScored(ctx, records...), w.Close(ctx))
}
