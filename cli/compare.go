package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"strobe/internal/csvtext"
	"strobe/internal/termtext"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/view/tabular"
)

type compareCommand struct {
	sourceFlags
	formatFlag
	Step  string   `placeholder:"S" help:"Compare only this step of each."`
	Phase string   `placeholder:"P" help:"Compare only this phase of each."`
	Jobs  []string `arg:"" name:"job" help:"IDs, array tasks or ID@START. One that has run several times stands for all its runs, if it is the only one."`
}

func (*compareCommand) Help() string {
	return examples("Prints a column for each run. JSON is a line for each, as from strobe score.",
		"strobe compare 4211 4290 4302",
		"strobe compare 4211_1 4211_2 --step 0 --format csv")
}

func (c *compareCommand) Run() error {
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	references, err := c.references(ctx, source)
	if err != nil {
		return err
	}
	reports := make([]*score.Report, len(references))
	var failures []error
	for i, reference := range references {
		reports[i], err = source.Score(ctx, reference, score.Part{Step: c.Step, Phase: c.Phase})
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return errors.Join(c.print(references, reports), damageIn(reports...))
}

func (c *compareCommand) print(references []string, reports []*score.Report) error {
	if c.Format == tabular.JSON {
		return printJSONLines(reports)
	}
	columns := []string{"job"}
	for _, reference := range references {
		if c.Format == tabular.CSV {
			columns = append(columns, string(csvtext.Append(nil, reference)))
		} else {
			columns = append(columns, termtext.Escape(reference))
		}
	}
	out := tabular.New(os.Stdout, c.Format, columns...)
	for _, row := range comparison(reports, c.Format) {
		if err := out.Row(row...); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (c *compareCommand) references(ctx context.Context, source query.Service) ([]string, error) {
	if len(c.Jobs) > 1 || strings.Contains(c.Jobs[0], "@") {
		return c.Jobs, nil
	}
	q := query.JobQuery{NoScores: true}
	q.Job = c.Jobs[0]
	page, err := source.Jobs(ctx, q)
	if err != nil || len(page.Jobs) < 2 {
		return c.Jobs, err
	}
	var references []string
	for _, run := range page.Jobs {
		references = append(references, q.Job+"@"+run.Start.String())
	}
	return references, nil
}

// comparison returns a row for each thing that is known of any of the runs.
func comparison(reports []*score.Report, format tabular.Format) (rows [][]metric.Value) {
	add := func(label string, of func(*score.Report) metric.Value) {
		row := textValues(label)
		for _, report := range reports {
			row = append(row, of(report))
		}
		if slices.ContainsFunc(row[1:], func(v metric.Value) bool { return !v.IsNull() }) {
			rows = append(rows, row)
		}
	}
	text := func(label string, of func(*score.Report) string) {
		add(label, func(r *score.Report) metric.Value { return textValues(of(r))[0] })
	}
	number := func(label string, of func(*score.Report) *float64) {
		add(label, func(r *score.Report) metric.Value { return figureValue(of(r), format) })
	}
	text("user", func(r *score.Report) string { return orEmpty(r.Job.User) })
	text("name", func(r *score.Report) string { return orEmpty(r.Job.Name) })
	text("start", func(r *score.Report) string { return r.Job.Start.UTC().Format(time.RFC3339) })
	text("state", func(r *score.Report) string { return orEmpty(r.Job.State) })
	number("nodes", func(r *score.Report) *float64 { return new(float64(len(r.Job.Nodes))) })
	number("duration_seconds", func(r *score.Report) *float64 { return &r.DurationSeconds })
	for _, resource := range resourcesOf(reports) {
		label := resource.Name
		if resource.Instance != "" {
			label += "[" + resource.Instance + "]"
		}
		figure := func(name string, of func(*score.Resource) *float64) {
			number(label+"."+name, func(r *score.Report) *float64 {
				if i := slices.IndexFunc(r.Resources, sameResource(resource)); i >= 0 {
					return of(&r.Resources[i])
				}
				return nil
			})
		}
		figure("usage_"+resource.Unit, func(r *score.Resource) *float64 { return r.UsageValue })
		figure("usage_pct", func(r *score.Resource) *float64 { return r.UsagePct })
		figure("mean_pct", func(r *score.Resource) *float64 { return r.MeanPct })
		figure("peak_pct", func(r *score.Resource) *float64 { return r.PeakPct })
		figure("sigma_pct", func(r *score.Resource) *float64 { return r.SigmaPct })
	}
	number("wasted_node_hours", func(r *score.Report) *float64 { return r.WastedNodeHours })
	number("energy_joules", func(r *score.Report) *float64 { return r.EnergyJoules })
	number("coverage_pct", func(r *score.Report) *float64 { return r.CoveragePct })
	text("findings", func(r *score.Report) string { return findingKinds(new(r.Digest())) })
	return rows
}

func sameResource(a score.Resource) func(score.Resource) bool {
	return func(b score.Resource) bool { return a.Name == b.Name && a.Instance == b.Instance }
}

// resourcesOf returns each resource that any of the reports has, in their order.
func resourcesOf(reports []*score.Report) (resources []score.Resource) {
	for _, report := range reports {
		for _, resource := range report.Resources {
			if !slices.ContainsFunc(resources, sameResource(resource)) {
				resources = append(resources, resource)
			}
		}
	}
	order := score.ResourceNames()
	slices.SortStableFunc(resources, func(a, b score.Resource) int { return slices.Index(order, a.Name) - slices.Index(order, b.Name) })
	return resources
}
