package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/csvin"
)

// CSVImport is a request to add rows from CSV files to a set.
type CSVImport struct {
	ImportFiles
	Set string
	// Describe declares the columns that are known. Others take what the store
	// has for them, or else are gauges, or counters if they are in Counters.
	Describe func(set, name string) (metric.Metric, bool)
	Counters []string
	// Texts are columns to be read as text, even where they look like numbers.
	Texts []string
	// Zone applies to times that name none. If it is nil, they are refused.
	Zone *time.Location
	// Decimal is ',' or '.' to settle what "1,234" means, or 0.
	Decimal byte
}

// ImportCSV adds rows to the store in dir, making it if there is none. If a
// root is running on the store, they go through it. Either all new rows are
// added or none, and a row that the store has with other values is an error.
func ImportCSV(ctx context.Context, dir string, request CSVImport, log *slog.Logger) (ImportResult, error) {
	if err := metric.CheckSetName(request.Set); err != nil {
		return ImportResult{}, err
	}
	return request.run(ctx, dir, log, (*csvin.Parser).Read)
}

type fileReader func(parser *csvin.Parser, name string, input io.Reader) error

func (request *CSVImport) run(ctx context.Context, dir string, log *slog.Logger, read fileReader) (ImportResult, error) {
	if err := checkOwner(dir); err != nil {
		return ImportResult{}, err
	}
	m, _, err := manifestOrNew(disk.OS(dir))
	if err != nil {
		return ImportResult{}, err
	}
	options := csvin.Options{Set: request.Set, Zone: request.Zone, Decimal: request.Decimal, Describe: request.describe(m.Sets), Log: log}

	// A store of its own sorts the rows, in bounded memory, and keeps a file
	// that turns out to be bad away from the real one.
	scratch, err := os.MkdirTemp("", "strobe-import-")
	if err != nil {
		return ImportResult{}, err
	}
	defer os.RemoveAll(scratch)
	rows, total, err := request.sortRows(ctx, scratch, options, read)
	if err != nil {
		return ImportResult{}, err
	}
	for _, set := range rows.Sets() {
		if err := rows.Schema(set).Validate(); err != nil {
			return ImportResult{}, err
		}
	}
	return request.addNew(ctx, dir, log, func(existing *Reader, staging *stager, stage string) (ImportResult, error) {
		watermarks, err := readWatermarks(disk.OS(dir))
		if err != nil {
			return ImportResult{}, err
		}
		d := differ{staging: staging, expired: watermarks.Expired[0], report: func(done int) { request.report(stage, done, total) }}
		return d.findNewRows(ctx, rows, existing)
	})
}

func (request *CSVImport) describe(sets map[string]*metric.Schema) func(set, name string) (metric.Metric, csvin.Certainty) {
	return func(set, name string) (metric.Metric, csvin.Certainty) {
		if request.Describe != nil {
			if m, declared := request.Describe(set, name); declared {
				return m, csvin.Declared
			}
		}
		switch stored := sets[set]; {
		case stored != nil && stored.Index(name) >= 0:
			m := stored.Metrics[stored.Index(name)]
			if m.Type == metric.Text {
				m.Kind = metric.Gauge // it may have been a counter on some node
			}
			return m, csvin.Observed
		case slices.Contains(request.Counters, name):
			return metric.Metric{Name: name, Kind: metric.Counter}, csvin.Declared
		case slices.Contains(request.Texts, name):
			return metric.Metric{Name: name, Kind: metric.Gauge, Type: metric.Text}, csvin.Declared
		}
		return metric.Metric{Name: name, Kind: metric.Gauge}, csvin.Unknown
	}
}

// checkOwner keeps root from leaving files that the store's own user cannot touch.
func checkOwner(dir string) error {
	var stat syscall.Stat_t
	if syscall.Stat(path.Join(dir, manifestName), &stat) == nil && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("the store in %s belongs to user %d; run this as that user, for instance with sudo -u '#%d'", dir, stat.Uid, stat.Uid)
	}
	return nil
}

// sortRows makes a store in dir of the rows in the files, and counts them.
func (request *CSVImport) sortRows(ctx context.Context, dir string, options csvin.Options, read fileReader) (*Reader, int, error) {
	if err := drain(ctx, dir, options.Log); err != nil {
		return nil, 0, err
	}
	staging, total := stager{dir: disk.OS(dir)}, 0
	parser := csvin.NewParser(options, func(node string, t *metric.Table) error {
		total += len(t.Rows)
		return staging.addTable(node, t)
	})
	if err := request.each(ctx, func(name string, input io.Reader) error { return read(parser, name, input) }); err != nil {
		return nil, 0, err
	}
	request.report("sorting", 0, 0)
	if err := staging.commit(); err != nil {
		return nil, 0, err
	}
	if err := drain(ctx, dir, options.Log); err != nil {
		return nil, 0, err
	}
	rows, err := OpenReader(dir)
	return rows, total, err
}

// addNew commits what find stages, which is whatever existing lacks. find is
// first rehearsed with no stager, and with no Reader if there is no store, so
// that a conflict or a repeat does not touch the directory at all.
func (f *ImportFiles) addNew(ctx context.Context, dir string, log *slog.Logger, find func(existing *Reader, staging *stager, stage string) (ImportResult, error)) (ImportResult, error) {
	existing, err := OpenReader(dir)
	if errors.Is(err, errNoStore) {
		existing = nil
	} else if err != nil {
		return ImportResult{}, err
	}
	if result, err := find(existing, nil, "comparing"); err != nil {
		return ImportResult{}, err
	} else if result.Added == 0 {
		return result, drain(ctx, dir, log)
	}

	lock, err := lockImports(ctx, dir, log)
	if err != nil {
		return ImportResult{}, err
	}
	defer lock.Close()
	if existing, err = OpenReader(dir); err != nil {
		return ImportResult{}, err
	}
	staging := &stager{dir: disk.OS(dir)}
	result, err := find(existing, staging, "writing")
	if err == nil && result.Added > 0 {
		err = staging.commit()
	}
	if err != nil {
		return ImportResult{}, errors.Join(err, staging.dir.Remove(stagingDir))
	}
	f.report("storing", 0, 0)
	if err := drain(ctx, dir, log); err != nil {
		return result, fmt.Errorf("the import is safe in the store, and its next writer finishes adding it: %w", err)
	}
	return result, nil
}
