package store

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"time"

	"strobe/internal/sacct"
	"strobe/metric"
)

// SacctImport is a request to add jobs from the output of Slurm's sacct --parsable2.
type SacctImport struct {
	ImportFiles
	// Columns names the fields of files that have no header.
	Columns []string
	// Delimiter parts the fields. If it is empty, the header shows it, or it is "|".
	Delimiter string
	// Zone applies to times that name none. If it is nil, it is the local zone.
	Zone *time.Location
}

// ImportSacct is like ImportCSV, for what the scheduler says of jobs. A record
// that the store has word for word counts as repeated; others are merged into their runs.
func ImportSacct(ctx context.Context, dir string, request SacctImport, log *slog.Logger) (ImportResult, error) {
	if err := checkOwner(dir); err != nil {
		return ImportResult{}, err
	}
	// The records wait in a file, so that a fault in the last keeps all from the store.
	spool, err := os.CreateTemp("", "strobe-import-")
	if err != nil {
		return ImportResult{}, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return ImportResult{}, err
	}
	total, notStarted, err := request.spool(ctx, dir, spool, log)
	if err != nil {
		return ImportResult{}, err
	}
	result, err := request.addNew(ctx, dir, log, func(existing *Reader, staging *stager, stage string) (ImportResult, error) {
		return addNewRecords(ctx, spool, existing, staging, func(done int) { request.report(stage, done, total) })
	})
	result.NotStarted = notStarted
	return result, err
}

func (request *SacctImport) spool(ctx context.Context, dir string, file io.Writer, log *slog.Logger) (records, notStarted int, err error) {
	var known func(string) []metric.Job
	if existing, err := OpenReader(dir); err == nil {
		index := existing.jobIndex()
		defer index.Close()
		known = func(name string) (jobs []metric.Job) {
			for _, run := range index.Named(name) {
				jobs = append(jobs, run.Job)
			}
			return jobs
		}
	} else if !errors.Is(err, errNoStore) {
		return 0, 0, err
	}
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	err = request.each(ctx, func(name string, input io.Reader) error {
		for record, err := range sacct.Parse(input, sacct.Options{
			Columns: request.Columns, Delimiter: request.Delimiter, Zone: request.Zone, Known: known,
			Warn:       func(line int, message string) { log.Warn(message, "file", name, "line", line) },
			NotStarted: func(int, string) { notStarted++ },
		}) {
			if placed, ok := errors.AsType[*sacct.Error](err); ok {
				return fmt.Errorf("%s:%d: %w", name, placed.Line, placed.Err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			records++
			if encoder.Encode(record) != nil {
				break // Flush has the error
			}
		}
		return out.Flush()
	})
	return records, notStarted, err
}

// addNewRecords only counts if staging is nil. The merge would take a repeat as
// well, but the store would grow, and the job be scored again.
func addNewRecords(ctx context.Context, spool io.ReadSeeker, existing *Reader, staging *stager, report func(done int)) (result ImportResult, err error) {
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return result, err
	}
	stored := func(string) []metric.Accounting { return nil }
	if existing != nil {
		index := existing.jobIndex()
		defer index.Close()
		stored = index.Accounted
	}
	// The files of two periods both have the jobs that ran from one into the other.
	const mostRemembered = 1 << 20
	seen := map[[16]byte]bool{}
	for decoder := json.NewDecoder(bufio.NewReader(spool)); decoder.More(); {
		var text json.RawMessage
		var a metric.Accounting
		if err := decoder.Decode(&text); err != nil {
			return result, err
		}
		if err := cmp.Or(ctx.Err(), json.Unmarshal(text, &a)); err != nil {
			return result, err
		}
		report(result.Added + result.Repeated)
		sum := sha256.Sum256(text)
		digest := [16]byte(sum[:])
		if seen[digest] || slices.ContainsFunc(stored(a.Job), func(other metric.Accounting) bool { return reflect.DeepEqual(a, other) }) {
			result.Repeated++
			continue
		}
		if len(seen) == mostRemembered {
			clear(seen)
		}
		seen[digest] = true
		result.Added++
		if staging != nil {
			if err := staging.addAccounting(a); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}
