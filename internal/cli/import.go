package cli

import (
	"fmt"
	"log/slog"
	"os"
	"time"
	_ "time/tzdata" // nodes often have no zone files

	"strobe/internal/proctree"
	"strobe/metric"
	"strobe/samplers"
	"strobe/store"
)

type importCommand struct {
	CSV importCSVCommand `cmd:"" name:"csv" help:"Import rows of one set from CSV files."`
}

func (*importCommand) Help() string {
	return examples("", "strobe import csv --data ./store --set meminfo meminfo.csv")
}

type importCSVCommand struct {
	dataFlag
	Set      string   `required:"" placeholder:"S" help:"The set that the rows belong to."`
	Counters []string `placeholder:"M" help:"Columns that are counters. Others that Strobe does not know are gauges."`
	Text     []string `placeholder:"M" help:"Columns that hold text, whatever their values look like."`
	Timezone zone     `placeholder:"ZONE" help:"The zone of times that name none: UTC, Europe/Berlin, …"`
	Decimal  string   `enum:"auto,point,comma" default:"auto" help:"The decimal mark: auto, point or comma."`
	Files    []string `arg:"" name:"file" help:"CSV files, plain or gzip; - for standard input."`
}

func (*importCSVCommand) Help() string {
	return examples("Columns are those that `strobe query` writes; instance, job_id and offset_us may be absent. "+
		"Rows that the store has already are skipped, and an import that fails changes nothing.",
		"strobe import csv --data ./store --set meminfo meminfo.csv",
		"strobe query --data a --set cpu --format csv | strobe import csv --data b --set cpu -")
}

func (c *importCSVCommand) Run() error {
	request := store.CSVImport{
		Set: c.Set, Files: c.Files, Stdin: os.Stdin, Describe: describe, Counters: c.Counters, Texts: c.Text,
		Zone: c.Timezone.Location, Decimal: map[string]byte{"point": '.', "comma": ','}[c.Decimal],
	}
	result, err := store.ImportCSV(untilSignal(), c.Data, request, newLog(slog.LevelWarn))
	if err != nil {
		return err
	}
	if result.Repeated > 0 {
		fmt.Printf("imported %d rows into set %s; %d were there already\n", result.Added, c.Set, result.Repeated)
	} else {
		fmt.Printf("imported %d rows into set %s\n", result.Added, c.Set)
	}
	return nil
}

func describe(set, name string) (metric.Metric, bool) {
	if i := proctree.Schema.Index(name); i >= 0 && set == proctree.Schema.Set {
		return proctree.Schema.Metrics[i], true
	}
	return samplers.Describe(set, name)
}

type zone struct{ Location *time.Location }

func (z *zone) UnmarshalText(text []byte) (err error) {
	z.Location, err = time.LoadLocation(string(text))
	return err
}
