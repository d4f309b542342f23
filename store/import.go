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
	Set string
	// Files are read in order, and may be compressed with gzip. "-" is Stdin.
	Files []string
	Stdin io.Reader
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

// ImportResult counts the rows of an import.
type ImportResult struct {
	Added int
	// Repeated rows were in the store, or earlier in the files, with the same values.
	Repeated int
}

// ImportCSV adds rows to the store in dir, making it if there is none. If a
// root is running on the store, they go through it. Either all new rows are
// added or none, and a row that the store has with other values is an error.
func ImportCSV(ctx context.Context, dir string, request CSVImport, log *slog.Logger) (ImportResult, error) {
	if err := errors.Join(metric.CheckSetName(request.Set), checkOwner(dir)); err != nil {
		return ImportResult{}, err
	}
	m, _, err := manifestOrNew(disk.OS(dir))
	if err != nil {
		return ImportResult{}, err
	}
	stored := m.Sets[request.Set]
	options := csvin.Options{Set: request.Set, Zone: request.Zone, Decimal: request.Decimal, Describe: request.describe(stored), Log: log}

	// A store of its own sorts the rows, in bounded memory, and keeps a file
	// that turns out to be bad away from the real one.
	scratch, err := os.MkdirTemp("", "strobe-import-")
	if err != nil {
		return ImportResult{}, err
	}
	defer os.RemoveAll(scratch)
	rows, err := sortRows(ctx, scratch, request, options)
	if err != nil {
		return ImportResult{}, err
	} else if rows.Schema(request.Set) == nil {
		return ImportResult{}, drain(ctx, dir, log)
	}
	if err := rows.Schema(request.Set).Validate(); err != nil {
		return ImportResult{}, err
	}

	// A rehearsal, so that a conflict or a repeat does not touch the directory at all.
	existing, err := OpenReader(dir)
	if errors.Is(err, errNoStore) {
		existing = &Reader{manifest: &manifest{}}
	} else if err != nil {
		return ImportResult{}, err
	}
	result, _, err := findNewRows(ctx, rows, existing, request.Set, func(string, *metric.Table) error { return nil })
	if err != nil || result.Added == 0 {
		return result, err
	}
	return addNewRows(ctx, dir, rows, request.Set, log)
}

func (request *CSVImport) describe(stored *metric.Schema) func(string) (metric.Metric, csvin.Certainty) {
	return func(name string) (metric.Metric, csvin.Certainty) {
		if request.Describe != nil {
			if m, declared := request.Describe(request.Set, name); declared {
				return m, csvin.Declared
			}
		}
		switch {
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
		return fmt.Errorf("the store in %s belongs to user %d; import as that user, for instance with sudo -u '#%d'", dir, stat.Uid, stat.Uid)
	}
	return nil
}

func readCSV(parser *csvin.Parser, name string, stdin io.Reader) error {
	if name == "-" {
		return parser.Read("standard input", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return parser.Read(name, file)
}

// sortRows makes a store in dir of the rows in the files.
func sortRows(ctx context.Context, dir string, request CSVImport, options csvin.Options) (*Reader, error) {
	if err := drain(ctx, dir, options.Log); err != nil {
		return nil, err
	}
	staging := stager{dir: disk.OS(dir)}
	parser := csvin.NewParser(options, func(node string, t *metric.Table) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return staging.addTable(node, t)
	})
	for _, name := range request.Files {
		if err := readCSV(parser, name, request.Stdin); err != nil {
			return nil, err
		}
	}
	if err := staging.commit(); err != nil {
		return nil, err
	}
	if err := drain(ctx, dir, options.Log); err != nil {
		return nil, err
	}
	return OpenReader(dir)
}

func addNewRows(ctx context.Context, dir string, rows *Reader, set string, log *slog.Logger) (ImportResult, error) {
	lock, err := lockImports(ctx, dir, log)
	if err != nil {
		return ImportResult{}, err
	}
	defer lock.Close()
	existing, err := OpenReader(dir)
	if err != nil {
		return ImportResult{}, err
	}
	staging := &stager{dir: disk.OS(dir)}
	result, spans, err := findNewRows(ctx, rows, existing, set, staging.addTable)
	if err == nil && result.Added > 0 {
		for _, span := range spans {
			staging.segment.AddSpan(span)
		}
		err = staging.commit()
	}
	if err != nil {
		return ImportResult{}, errors.Join(err, staging.dir.Remove(stagingDir))
	}
	if err := drain(ctx, dir, log); err != nil {
		return result, fmt.Errorf("the rows are safe in the store, and its next writer finishes adding them: %w", err)
	}
	return result, nil
}
