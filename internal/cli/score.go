package cli

import (
	"context"
	"encoding/json"
	"os"

	"golang.org/x/term"

	"strobe/internal/tabular"
	"strobe/internal/tomlconf"
	"strobe/score"
	"strobe/store"
)

type scoreCommand struct {
	dataFlag
	formatFlag
	Config string `placeholder:"FILE" help:"A file whose [score] section gives the limits that cannot be measured."`
	Job    string `arg:"" help:"An ID, for its latest run, or ID@START."`
}

func (*scoreCommand) Help() string {
	return examples("Usage and peak are shares of what the job was given. Balance compares its nodes. Scores run from 1 to 10.",
		"strobe score --data /var/lib/strobe 4211",
		"strobe score --data /var/lib/strobe --format json 4211@2026-01-31T14:05:00Z")
}

// scoreFile is an aggregator's file, of which only [score] matters here.
type scoreFile struct {
	Score      score.Config     `toml:"score"`
	Aggregator tomlconf.Ignored `toml:"aggregator"`
	Store      tomlconf.Ignored `toml:"store"`
	Security   tomlconf.Ignored `toml:"security"`
	Upstream   tomlconf.Ignored `toml:"upstream"`
	Tier       tomlconf.Ignored `toml:"tier"`
	Reduce     tomlconf.Ignored `toml:"reduce"`
	Accounting tomlconf.Ignored `toml:"accounting"`
	HTTP       tomlconf.Ignored `toml:"http"`
	Policy     tomlconf.Ignored `toml:"policy"`
}

func (c *scoreCommand) Run() error {
	var file scoreFile
	if c.Config != "" {
		if err := tomlconf.Load(c.Config, &file); err != nil {
			return err
		}
	}
	report, err := computeScores(c.Data, c.Job, file.Score)
	if err != nil {
		return err
	}
	return printReport(os.Stdout, c.Format, report)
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
		return report.WriteCSV(out)
	}
	return report.WriteTable(out, score.Style{Color: wantsColor(out)})
}

func wantsColor(out *os.File) bool {
	return term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
