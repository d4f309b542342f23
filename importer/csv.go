package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"strobe/importer/internal/csvin"
	"strobe/importer/ldms"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/eventset"
	"strobe/metric/jobset"
	"strobe/metric/redfishset"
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
	// TimeColumn, NodeColumn and JobColumn name those columns, in place of the usual ones.
	TimeColumn, NodeColumn, JobColumn string
	// Instance names the columns that tell a node's rows apart, in place of the usual ones.
	Instance []string
	// AsSamples takes the rows of an instance for successive samples, even if they look like several devices.
	AsSamples bool
}

// Import adds rows to the store in dir, making it if there is none. If a
// root is running on the store, they go through it. Either all new rows are
// added or none, and a row that the store has with other values is an error.
func (request CSV) Import(ctx context.Context, dir string, log *slog.Logger) (Result, error) {
	if err := metric.CheckSetName(request.Set); err != nil {
		return Result{}, err
	}
	result, err := request.run(ctx, dir, log, (*csvin.Parser).Read, deviceCheck{})
	if errors.Is(err, errTwins) {
		err = fmt.Errorf("%w; %s", err, instanceAdvice)
	}
	return result, err
}

const instanceAdvice = "if they are different devices, name the column that says so with --instance"

type fileReader func(parser *csvin.Parser, name string, input io.Reader) error

func (request *CSV) run(ctx context.Context, dir string, log *slog.Logger, read fileReader, devices deviceCheck) (Result, error) {
	stored, err := store.PrepareImport(dir)
	if err != nil {
		return Result{}, err
	}
	redactor, err := store.LoadRedactor(dir)
	if err != nil {
		return Result{}, err
	}
	options := csvin.Options{
		Set: request.Set, Zone: request.Zone, Decimal: request.Decimal, Describe: request.describe(stored), Log: log,
		Keys: ldms.KeyNames{Time: request.TimeColumn, Node: request.NodeColumn, Job: request.JobColumn, Instance: request.Instance},
	}

	// A store of its own sorts the rows, in bounded memory, and keeps a file
	// that turns out to be bad away from the real one.
	rows := scratchStore{log: log, redactor: redactor}
	defer rows.close()
	sorted, err := request.sortRows(ctx, &rows, options, read)
	if err != nil {
		return Result{}, err
	}
	for _, set := range sorted.rows.Sets() {
		err := sorted.rows.Schema(set).Validate()
		if err == nil && !request.AsSamples {
			err = devices.checkSet(ctx, sorted.rows, set)
		}
		if err != nil {
			return Result{}, err
		}
	}
	return request.addNew(ctx, dir, log, func(existing *store.Reader, staging *store.Import, stage string) (Result, error) {
		d := differ{staging: staging, extent: &rows.extent, report: func(done int) { request.report(stage, done, sorted.count) }}
		result, err := d.findNewRows(ctx, sorted.rows, existing)
		result.Repeated += sorted.repeated
		return result, err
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

// sortedRows is a store of the rows in an import's files.
type sortedRows struct {
	rows  *store.Reader
	count int
	// repeated rows were merged on the way, and are not among count.
	repeated int
}

func (request *CSV) sortRows(ctx context.Context, rows *scratchStore, options csvin.Options, read fileReader) (sortedRows, error) {
	// Lustre's mounts can be added up only once they are sorted themselves.
	mounts := scratchStore{log: options.Log}
	defer mounts.close()

	options.MountSink = mounts.sink(ctx)
	parser := csvin.NewParser(options, rows.sink(ctx))
	if err := request.each(ctx, func(name string, input io.Reader) error { return read(parser, name, input) }); err != nil {
		return sortedRows{}, err
	}
	request.report("sorting", 0, 0)
	sortedMounts, err := mounts.finish(ctx)
	if err != nil {
		return sortedRows{}, err
	}
	var sorted sortedRows
	for _, set := range sortedMounts.Sets() {
		repeated, err := addUpMounts(ctx, sortedMounts, set, rows.sink(ctx))
		if err != nil {
			return sortedRows{}, err
		}
		sorted.repeated += repeated
	}
	sorted.count = rows.count
	sorted.rows, err = rows.finish(ctx)
	return sorted, err
}

// scratchStore sorts rows.
type scratchStore struct {
	log      *slog.Logger
	redactor *store.Redactor
	sorter   *store.Sorter
	count    int
	extent   extent
}

func (s *scratchStore) open(ctx context.Context) (err error) {
	if s.sorter == nil {
		s.sorter, err = store.NewSorter(ctx, s.redactor, s.log)
	}
	return err
}

func (s *scratchStore) sink(ctx context.Context) func(node string, t *metric.Table) error {
	return func(node string, t *metric.Table) error {
		if err := s.open(ctx); err != nil {
			return err
		}
		s.count += len(t.Rows)
		s.extent.add(node, t.Time)
		return s.sorter.AddTable(node, t)
	}
}

func (s *scratchStore) finish(ctx context.Context) (*store.Reader, error) {
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	return s.sorter.Finish(ctx)
}

func (s *scratchStore) close() {
	if s.sorter != nil {
		s.sorter.Close()
	}
}

// declaredSets are those that are written by other means than a sampler.
var declaredSets = []*metric.Schema{proctree.Schema, jobset.Jobs, jobset.Steps, appset.Schema, selfset.Aggregator, selfset.Outputs, eventset.Schema, redfishset.Schema}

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
