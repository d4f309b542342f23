package importer

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"time"

	"strobe/internal/sacct"
	"strobe/internal/textfile"
	"strobe/metric"
	"strobe/store"
)

// Sacct is a request to add jobs from the output of Slurm's sacct --parsable2.
type Sacct struct {
	Files
	// Columns names the fields of files that have no header.
	Columns []string
	// Delimiter parts the fields. If it is empty, the header shows it, or it is "|".
	Delimiter string
	// Zone applies to times that name none. If it is nil, it is the local zone.
	Zone *time.Location
}

// Import is like that of CSV, for what the scheduler says of jobs. A record
// that the store has word for word counts as repeated; others are merged into their runs.
func (request Sacct) Import(ctx context.Context, dir string, log *slog.Logger) (Result, error) {
	if _, err := store.PrepareImport(dir); err != nil {
		return Result{}, err
	}
	// The records wait in a file, so that a fault in the last keeps all from the store.
	spool, err := os.CreateTemp("", "strobe-import-")
	if err != nil {
		return Result{}, err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return Result{}, err
	}
	total, notStarted, err := request.spool(ctx, dir, spool, log)
	if err != nil {
		return Result{}, err
	}
	result, err := request.addNew(ctx, dir, log, func(existing *store.Reader, staging *store.Import, stage string) (Result, error) {
		return addNewRecords(ctx, spool, existing, staging, func(done int) { request.report(stage, done, total) })
	})
	result.NotStarted = notStarted
	return result, err
}

func (request *Sacct) spool(ctx context.Context, dir string, file io.Writer, log *slog.Logger) (records, notStarted int, err error) {
	var known func(string) []metric.Job
	existing, err := store.OpenReader(dir)
	if err == nil {
		index := existing.JobIndex()
		defer index.Close()
		known = index.Jobs
	} else if !errors.Is(err, store.ErrNoStore) {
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
			if err != nil {
				return textfile.InFile(name, err)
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
func addNewRecords(ctx context.Context, spool io.ReadSeeker, existing *store.Reader, staging *store.Import, report func(done int)) (result Result, err error) {
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return result, err
	}
	index := existing.JobIndex()
	defer index.Close()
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
		if seen[digest] || slices.ContainsFunc(index.Accounted(a.Job), func(other metric.Accounting) bool { return reflect.DeepEqual(a, other) }) {
			result.Repeated++
			continue
		}
		if len(seen) == mostRemembered {
			clear(seen)
		}
		seen[digest] = true
		result.Added++
		if staging != nil {
			if err := staging.AddAccounting(a); err != nil {
				return result, err
			}
		}
	}
	return result, nil
}
