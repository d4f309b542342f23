package importer

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"strobe/importer/internal/csvin"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/eventset"
	"strobe/metric/jobset"
	"strobe/metric/selfset"
	"strobe/samplers"
	"strobe/samplers/proctree"
	"strobe/store"
)

// CSV is a request to add rows from CSV files to a set.
type CSV struct {
	Files
	Set string
	// Counters are columns to be read as counters. Others are gauges, unless Strobe or the store knows better.
	Counters []string
	// Texts are columns to be read as text, even where they look like numbers.
	Texts []string
	// Zone applies to times that name none. If it is nil, they are refused.
	Zone *time.Location
	// Decimal is ',' or '.' to settle what "1,234" means, or 0.
	Decimal byte
}

// Import adds rows to the store in dir, making it if there is none. If a
// root is running on the store, they go through it. Either all new rows are
// added or none, and a row that the store has with other values is an error.
func (request CSV) Import(ctx context.Context, dir string, log *slog.Logger) (Result, error) {
	if err := metric.CheckSetName(request.Set); err != nil {
		return Result{}, err
	}
	return request.run(ctx, dir, log, (*csvin.Parser).Read)
}

type fileReader func(parser *csvin.Parser, name string, input io.Reader) error

func (request *CSV) run(ctx context.Context, dir string, log *slog.Logger, read fileReader) (Result, error) {
	stored, err := store.PrepareImport(dir)
	if err != nil {
		return Result{}, err
	}
	options := csvin.Options{Set: request.Set, Zone: request.Zone, Decimal: request.Decimal, Describe: request.describe(stored), Log: log}

	// A store of its own sorts the rows, in bounded memory, and keeps a file
	// that turns out to be bad away from the real one.
	scratch, err := os.MkdirTemp("", "strobe-import-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(scratch)
	rows, total, err := request.sortRows(ctx, scratch, options, read)
	if err != nil {
		return Result{}, err
	}
	for _, set := range rows.Sets() {
		if err := rows.Schema(set).Validate(); err != nil {
			return Result{}, err
		}
	}
	return request.addNew(ctx, dir, log, func(existing *store.Reader, staging *store.Import, stage string) (Result, error) {
		d := differ{staging: staging, report: func(done int) { request.report(stage, done, total) }}
		return d.findNewRows(ctx, rows, existing)
	})
}

func (request *CSV) describe(sets map[string]*metric.Schema) func(set, name string) (metric.Metric, csvin.Certainty) {
	return func(set, name string) (metric.Metric, csvin.Certainty) {
		if m, declared := declaration(set, name); declared {
			return m, csvin.Declared
		}
		// A column may be named as the file has it, or as the store will.
		isColumn := func(given string) bool { return strings.ToLower(given) == name || metric.Identifier(given) == name }
		switch stored := sets[set]; {
		case stored != nil && stored.Index(name) >= 0:
			m := stored.Metrics[stored.Index(name)]
			if m.Type == metric.Text {
				m.Kind = metric.Gauge // it may have been a counter on some node
			}
			return m, csvin.Observed
		case slices.ContainsFunc(request.Counters, isColumn):
			return metric.Metric{Name: name, Kind: metric.Counter}, csvin.Declared
		case slices.ContainsFunc(request.Texts, isColumn):
			return metric.Metric{Name: name, Kind: metric.Gauge, Type: metric.Text}, csvin.Declared
		}
		return metric.Metric{Name: name, Kind: metric.Gauge}, csvin.Unknown
	}
}

// sortRows makes a store in dir of the rows in the files, and counts them.
func (request *CSV) sortRows(ctx context.Context, dir string, options csvin.Options, read fileReader) (*store.Reader, int, error) {
	staging, err := store.BeginImport(ctx, dir, options.Log)
	if err != nil {
		return nil, 0, err
	}
	defer staging.Close()
	total := 0
	parser := csvin.NewParser(options, func(node string, t *metric.Table) error {
		total += len(t.Rows)
		return staging.AddTable(node, t)
	})
	if err := request.each(ctx, func(name string, input io.Reader) error { return read(parser, name, input) }); err != nil {
		return nil, 0, err
	}
	request.report("sorting", 0, 0)
	if err := staging.Commit(); err != nil {
		return nil, 0, err
	}
	if err := store.AwaitImports(ctx, dir, options.Log); err != nil {
		return nil, 0, err
	}
	rows, err := store.OpenReader(dir)
	return rows, total, err
}

// declaredSets are those that are written by other means than a sampler.
var declaredSets = []*metric.Schema{proctree.Schema, jobset.Jobs, jobset.Steps, appset.Schema, selfset.Aggregator, selfset.Outputs, eventset.Schema}

// OwnSets names all the sets that Strobe gives a meaning.
func OwnSets() []string {
	names := slices.Concat(samplers.Names(), []string{metric.GapSet})
	for _, schema := range declaredSets {
		names = append(names, schema.Set)
	}
	return names
}

// declaration returns what Strobe itself says of a column.
func declaration(set, name string) (metric.Metric, bool) {
	for _, schema := range declaredSets {
		if i := schema.Index(name); i >= 0 && set == schema.Set {
			return schema.Metrics[i], true
		}
	}
	return samplers.Describe(set, name)
}
