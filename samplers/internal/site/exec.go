package site

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/command"
	"strobe/samplers/internal/source"
)

func exec() source.Definition {
	return source.Definition{
		Name: "exec",
		Help: "A site's own numbers, printed in the Prometheus text format by the commands that " +
			"`[[samplers.exec.commands]]` tables name. They run with no privileges.",
		Instance:    "a series' labels, sorted by name: `fs=scratch,tier=ssd`",
		Extra:       "Each metric that a command prints gives a column of the same name, in lower case, with its TYPE and HELP.",
		MinInterval: 30 * time.Second,
		Options:     func() any { return &execOptions{} },
		New:         openCommands,
	}
}

type execSampler struct {
	filter  source.Filter
	runners []*runner
	// reports holds the latest of each runner.
	reports []report
	schema  *metric.Schema
}

func openCommands(env source.Env) (source.Sampler, error) {
	options := env.Options.(*execOptions)
	if len(options.Commands) == 0 {
		return nil, source.Absent(`no commands are configured; add a [[samplers.exec.commands]] table with command = ["/path/to/program"]`)
	}
	s := &execSampler{filter: env.Filter, reports: make([]report, len(options.Commands))}
	for i := range options.Commands {
		s.runners = append(s.runners, newRunner(i+1, &options.Commands[i], options.User, env))
	}
	var firstErr error
	for _, r := range s.runners {
		err := command.Check(r.spec)
		if err == nil {
			return s, nil
		}
		firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", r.name, explainMissing(err)))
	}
	return nil, firstErr
}

func (s *execSampler) Sample(t *metric.Table) error {
	errs := make([]error, len(s.runners))
	var all sync.WaitGroup
	for i, r := range s.runners {
		all.Go(func() {
			output, err := r.run()
			if err != nil {
				s.reports[i].forgetValues()
			} else {
				err = s.reports[i].update(output, &s.filter)
			}
			errs[i] = err
		})
	}
	all.Wait()
	s.dropLargest(errs)
	s.fill(t, errs)
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("%s: %w", s.runners[i].name, err)
		}
	}
	return errors.Join(errs...)
}

// dropLargest empties reports until the rest fit in one table.
func (s *execSampler) dropLargest(errs []error) {
	for {
		rows, columns, largest := 0, 0, 0
		for i := range s.reports {
			rows, columns = rows+s.reports[i].instances, columns+len(s.reports[i].families)
			if s.reports[i].values() > s.reports[largest].values() {
				largest = i
			}
		}
		if rows*columns <= maxValues {
			return
		}
		s.reports[largest] = report{}
		errs[largest] = fmt.Errorf("left out, as it takes the set past %d instances times metrics", maxValues)
	}
}

// fill merges the reports. Where two clash, the earlier command wins.
func (s *execSampler) fill(t *metric.Table, errs []error) {
	columns := s.mergeFamilies()
	t.Reset(s.schema)
	rows := map[string]int{}
	for i := range s.reports {
		for _, series := range s.reports[i].series {
			declared := s.reports[i].families[series.family].Metric
			row, known := rows[series.instance]
			if !known {
				row = len(t.Rows)
				rows[series.instance] = row
				t.Add(series.instance)
			}
			column := columns[declared.Name]
			if merged := s.schema.Metrics[column]; merged.Kind == declared.Kind && !t.Rows[row].Known[column] {
				t.Rows[row].Set(column, series.value.as(merged.Type))
			} else if errs[i] == nil {
				errs[i] = fmt.Errorf("an earlier command prints %s with the same labels, or with another TYPE", declared.Name)
			}
		}
	}
}

// mergeFamilies updates the schema, and returns the position of each name in it.
func (s *execSampler) mergeFamilies() map[string]int {
	columns := map[string]int{}
	var merged []family
	for i := range s.reports {
		for _, f := range s.reports[i].families {
			if column, known := columns[f.Name]; !known {
				columns[f.Name], merged = len(merged), append(merged, f)
			} else if merged[column].Kind == f.Kind {
				merged[column].needs |= f.needs
			}
		}
	}
	metrics := make([]metric.Metric, len(merged))
	for column, f := range merged {
		f.Type = f.needs.narrowestType(f.Kind)
		metrics[column] = f.Metric
	}
	if s.schema == nil || !slices.Equal(metrics, s.schema.Metrics) {
		s.schema = &metric.Schema{Set: "exec", Metrics: metrics}
	}
	return columns
}

// Close has nothing to do: Sample leaves no command running.
func (s *execSampler) Close() {}
