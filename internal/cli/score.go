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
}

func (c *scoreCommand) Run() error {
	var file scoreFile
	if c.Config != "" {
		if err := tomlconf.Load(c.Config, &file); err != nil {
			return err
		}
	}
	return printScores(os.Stdout, c.Format, c.Data, c.Job, file.Score)
}

func printScores(out *os.File, format tabular.Format, dir, reference string, config score.Config) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	job, err := reader.Job(reference)
	if err != nil {
		return err
	}
	report, err := score.Compute(context.Background(), reader, job, config)
	switch {
	case err != nil:
		return err
	case format == tabular.JSON:
		return json.NewEncoder(out).Encode(report)
	case format == tabular.CSV:
		return report.WriteCSV(out)
	}
	color := term.IsTerminal(int(out.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return report.WriteTable(out, score.Style{Color: color})
}
