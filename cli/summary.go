package cli

import (
	"context"
	"errors"
	"os"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/view/tabular"
)

type summaryCommand struct {
	sourceFlags
	formatFlag
	query.SummaryQuery
}

func (*summaryCommand) Help() string {
	return examples("Jobs are clipped to the period, so months add up. Energy and waste are of the time that was measured, which coverage gives.",
		"strobe summary --from 2026-01-01 --to 2026-02-01",
		"strobe summary --by application --account physics --from -168h --format csv")
}

func (c *summaryCommand) Validate() error { return checkPeriod(c.From, c.To) }

func (c *summaryCommand) Run() error {
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	summary, err := source.Summary(ctx, c.SummaryQuery)
	if err != nil {
		return err
	}
	out := tabular.New(os.Stdout, c.Format, c.By, "jobs", "node_hours", "core_hours", "gpu_hours", "energy_joules", "wasted_node_hours", "coverage_pct")
	for _, row := range summary.Rows {
		values := append(textValues(orEmpty(row.Key)), metric.IntValue(int64(row.Jobs)))
		for _, x := range []*float64{&row.NodeHours, row.CoreHours, row.GPUHours, row.EnergyJoules, row.WastedNodeHours, row.CoveragePct} {
			values = append(values, figureValue(x, c.Format))
		}
		if err := out.Row(values...); err != nil {
			return err
		}
	}
	return errors.Join(summary.Damage.Err(), out.Flush())
}
