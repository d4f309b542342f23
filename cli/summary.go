package cli

import (
	"context"
	"errors"

	"strobe/query"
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

func (c *summaryCommand) Run(source query.Service) error {
	summary, err := source.Summary(context.Background(), c.SummaryQuery)
	if err != nil {
		return err
	}
	return errors.Join(summary.Damage.Err(), c.printer().Summary(c.By, summary.Rows))
}
