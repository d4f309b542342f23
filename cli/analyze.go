package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"

	"strobe/internal/termtext"
	"strobe/metric"
	"strobe/query/analyze"
	"strobe/score"
	"strobe/view/tabular"
)

type analyzeCommand struct {
	sourceFlags
	formatFlag
	Metric string `placeholder:"M" help:"An application metric, such as residual or phase{name=io}. The node metrics that move with it are listed."`
	Job    string `arg:"" help:"An ID, for its latest run, or ID@START."`
}

func (*analyzeCommand) Help() string {
	return examples("A period shows once it has come round four times.", "strobe analyze 4211", "strobe analyze 4211 --metric steps")
}

func (c *analyzeCommand) Run() error {
	ctx := untilSignal()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	result, err := analyze.Job(ctx, source, c.Job, c.Metric)
	if err != nil {
		return err
	}
	if result.Incomplete {
		warn("the job has too many series, and some were not looked at")
	}
	switch c.Format {
	case tabular.JSON:
		return json.NewEncoder(os.Stdout).Encode(result)
	case tabular.CSV:
		return printAnalysisCSV(result)
	}
	return printAnalysis(result)
}

func printAnalysis(result *analyze.Result) error {
	fmt.Printf("Job %s, in steps of %g s\n\n", termtext.Escape(result.Job), result.ResolutionSeconds)
	if len(result.Periods) == 0 {
		fmt.Println("Nothing repeats at a steady pace in its CPU, memory, I/O, network, power, GPU or application metrics.")
	}
	for _, p := range result.Periods {
		fmt.Printf("- %s (autocorrelation %.2f)\n", termtext.Escape(p.Message), p.Strength)
	}
	switch {
	case result.Metric == nil:
		return nil
	case len(result.Correlations) == 0:
		fmt.Printf("\nNo node metric moves with %s beyond chance.\n", termtext.Escape(*result.Metric))
		return nil
	}
	fmt.Printf("\nNode metrics that move with %s, which does not tell cause from effect:\n\n", termtext.Escape(*result.Metric))
	out := tabular.New(os.Stdout, tabular.Table, "set", "metric", "correlation")
	for _, c := range result.Correlations {
		if err := out.TextRow(c.Set, c.Metric, strconv.FormatFloat(c.R, 'f', 2, 64)); err != nil {
			return err
		}
	}
	return out.Flush()
}

func printAnalysisCSV(result *analyze.Result) (err error) {
	out := tabular.New(os.Stdout, tabular.CSV, "kind", "set", "instance", "metric", "correlation", "period_seconds", "share_pct", "message")
	row := func(kind string, s analyze.Subject, rest ...metric.Value) {
		if err == nil {
			err = out.Row(append([]metric.Value{metric.TextValue(kind), metric.TextValue(s.Set), metric.TextValue(s.Instance), metric.TextValue(s.Metric)}, rest...)...)
		}
	}
	for _, p := range result.Periods {
		row("period", p.Subject, metric.FloatValue(p.Strength), metric.FloatValue(p.Seconds), metric.FloatValue(p.SharePct), metric.TextValue(p.Message))
	}
	for _, c := range result.Correlations {
		row("correlation", c.Subject, metric.FloatValue(c.R), metric.Value{}, metric.Value{}, metric.Value{})
	}
	if err != nil {
		return err
	}
	return out.Flush()
}
