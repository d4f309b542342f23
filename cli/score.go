package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"strobe/query"
	"strobe/score"
	"strobe/store"
	"strobe/view"
	"strobe/view/tabular"
)

type scoreCommand struct {
	sourceFlags
	formatFlag
	Config string  `placeholder:"FILE" help:"Score afresh, with the limits and thresholds in this file's [score] section. It needs --data or --clickhouse."`
	Step   string  `placeholder:"S" help:"Score only this step, such as 0 or batch."`
	Phase  string  `placeholder:"P" help:"Score only this phase, which the application has marked."`
	From   instant `placeholder:"T" help:"Score from this time: RFC 3339, a date, Unix seconds, or -10m for ten minutes ago."`
	To     instant `placeholder:"T" help:"Score up to this time."`
	Job    string  `arg:"" help:"An ID or array task (4211_7), for its latest run, or ID@START."`
}

func (*scoreCommand) Help() string {
	return examples("Usage and peak are shares of what the job was given. Balance compares its nodes. Scores run from 1 to 10. "+
		"A running job is scored as far as it has got.",
		"strobe score 4211",
		"strobe score 4211_7 --step 0",
		"strobe score 4211 --from -10m",
		"strobe score --data /var/lib/strobe --format json 4211@2026-01-31T14:05:00Z")
}

func (c *scoreCommand) Validate() error {
	if c.Config != "" && c.Data == "" && c.ClickHouse == "" {
		return errors.New("--config needs --data or --clickhouse, since a server scores with its own [score] section")
	}
	return checkPeriod(c.From, c.To)
}

func checkPeriod(from, to instant) error {
	if to.given && to.Time <= from.Time {
		return errors.New("--to must be later than --from")
	}
	return nil
}

func (c *scoreCommand) Run() error {
	file, err := loadSections(c.Config, "score")
	if err != nil {
		return err
	}
	ctx := context.Background()
	source, err := c.open(ctx, file.Score)
	if err != nil {
		return err
	}
	compute := source.Score
	if local, ok := source.(query.Local); ok && c.Config != "" {
		local.Config = file.Score // even if it is the default
		compute = local.Rescore
	}
	report, err := compute(ctx, c.Job, score.Part{Step: c.Step, Phase: c.Phase, From: c.From.Time, To: c.To.Time})
	if err != nil {
		return err
	}
	return errors.Join(printReport(os.Stdout, c.Format, report), damageIn(report))
}

// damageIn fails a command that has printed what is left of some runs.
func damageIn(reports ...*score.Report) (err error) {
	for _, report := range reports {
		if report.Damaged {
			err = errors.Join(err, fmt.Errorf("job %s: %s", report.Job.ID, score.DamageWarning))
		}
	}
	return err
}

func computeScores(dir, reference string, config score.Config) (*score.Report, error) {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return nil, err
	}
	job, err := reader.Job(reference)
	if err != nil {
		return nil, err
	}
	return score.Compute(context.Background(), reader, job, config)
}

func printReport(out *os.File, format tabular.Format, report *score.Report) error {
	switch format {
	case tabular.JSON:
		return json.NewEncoder(out).Encode(report)
	case tabular.CSV:
		return view.WriteScoreCSV(report, out)
	}
	return view.WriteScoreTable(report, out, view.Style{Color: wantsColor(out)})
}

func wantsColor(out *os.File) bool {
	return term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
