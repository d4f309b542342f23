package store

import (
	"context"
	"crypto/rand"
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
	"strobe/store/internal/journal"
)

// An import writes journal segments in stagingDir, and renames that into
// readyDir. The rename commits it; the store's writer then adopts the segments.
const (
	incomingDir    = "incoming"
	stagingDir     = incomingDir + "/staging"
	readyDir       = incomingDir + "/ready"
	importLockName = incomingDir + "/lock"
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
	options := csvin.Options{Set: request.Set, Zone: request.Zone, Decimal: request.Decimal, Describe: request.describe(m.Sets[request.Set])}

	// A store of its own sorts the rows, in bounded memory, and keeps a file
	// that turns out to be bad away from the real one.
	scratch, err := os.MkdirTemp("", "strobe-import-")
	if err != nil {
		return ImportResult{}, err
	}
	defer os.RemoveAll(scratch)
	sorted, err := sortRows(ctx, scratch, log, func(add csvin.Sink) error {
		for _, name := range request.Files {
			if err := readCSV(name, request.Stdin, options, add); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return ImportResult{}, err
	}
	return addNewRows(ctx, dir, sorted, request.Set, log)
}

func (request *CSVImport) describe(stored *metric.Schema) func(string) (metric.Metric, bool) {
	return func(name string) (m metric.Metric, declared bool) {
		if request.Describe != nil {
			m, declared = request.Describe(request.Set, name)
		}
		if declared {
			return m, true
		}
		m = metric.Metric{Name: name, Kind: metric.Gauge}
		if stored != nil && stored.Index(name) >= 0 {
			m = stored.Metrics[stored.Index(name)]
		} else if slices.Contains(request.Counters, name) {
			m.Kind = metric.Counter
		}
		return m, m.Type == metric.Text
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

func readCSV(name string, stdin io.Reader, options csvin.Options, add csvin.Sink) error {
	if name == "-" {
		return csvin.Read("standard input", stdin, options, add)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return csvin.Read(name, file, options, add)
}

// sortRows makes a store in dir of the tables that fill gives.
func sortRows(ctx context.Context, dir string, log *slog.Logger, fill func(csvin.Sink) error) (*Reader, error) {
	if err := drain(ctx, dir, log); err != nil {
		return nil, err
	}
	staging := stager{dir: disk.OS(dir)}
	err := fill(func(node string, t *metric.Table) error { return errors.Join(ctx.Err(), staging.addTable(node, t)) })
	if err == nil {
		err = staging.commit()
	}
	if err == nil {
		err = drain(ctx, dir, log)
	}
	if err != nil {
		return nil, err
	}
	return OpenReader(dir)
}

func addNewRows(ctx context.Context, dir string, rows *Reader, set string, log *slog.Logger) (ImportResult, error) {
	// This makes the store if there is none, and finishes an earlier import.
	if err := drain(ctx, dir, log); err != nil {
		return ImportResult{}, err
	}
	target := disk.OS(dir)
	lock, err := target.Lock(importLockName)
	for errors.Is(err, disk.ErrLocked) {
		if err = pause(ctx); err == nil {
			lock, err = target.Lock(importLockName)
		}
	}
	if err != nil {
		return ImportResult{}, err
	}
	defer lock.Close()
	if err := target.Remove(stagingDir); err != nil {
		return ImportResult{}, err
	}
	existing, err := openReader(target)
	if err != nil {
		return ImportResult{}, err
	}

	staging := &stager{dir: target}
	result, err := stageNewRows(ctx, rows, existing, set, staging)
	if err == nil && result.Added > 0 {
		err = staging.commit()
	}
	if err != nil {
		return ImportResult{}, errors.Join(err, target.Remove(stagingDir))
	}
	return result, drain(ctx, dir, log)
}

// drain returns once the store in dir exists and has adopted every committed
// import: by itself if it has no writer, and otherwise by waiting for that.
func drain(ctx context.Context, dir string, log *slog.Logger) error {
	for {
		waiting, err := disk.OS(dir).List(readyDir)
		if err != nil {
			return err
		}
		if exists, err := disk.Exists(disk.OS(dir), manifestName); err != nil || exists && len(waiting) == 0 {
			return err
		}
		w, err := Open(DefaultConfig(dir), log)
		if err == nil {
			err = w.Close(ctx)
		} else if errors.Is(err, disk.ErrLocked) {
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stager writes an import's segments.
type stager struct {
	dir      disk.Dir
	segment  journal.Encoder
	finished int
}

func (s *stager) addTable(node string, t *metric.Table) error {
	const maxStreams = 1 << 14
	if s.segment.Full() || s.segment.Streams() >= maxStreams {
		if err := s.finishSegment(); err != nil {
			return err
		}
	}
	return s.segment.AddTable(node, t)
}

func (s *stager) finishSegment() error {
	record, _ := s.segment.TakeRecord(nil)
	s.segment = journal.Encoder{}
	s.finished++
	return disk.WriteFile(s.dir, fmt.Sprintf("%s/%010d.log", stagingDir, s.finished), record)
}

func (s *stager) commit() error {
	if err := s.finishSegment(); err != nil {
		return err
	}
	return s.dir.Rename(stagingDir, path.Join(readyDir, rand.Text()))
}
