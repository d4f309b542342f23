package store

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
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
// that tells the store nothing new counts as repeated.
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
	total, notStarted, err := request.spool(ctx, spool, log)
	if err != nil {
		return ImportResult{}, err
	}
	result, err := request.addNew(ctx, dir, log, func(existing *Reader, staging *stager, stage string) (ImportResult, error) {
		var result ImportResult
		err := eachBatch(spool, func(batch []metric.Accounting) error {
			request.report(stage, result.Added+result.Repeated, total)
			return addNewRecords(ctx, batch, existing, staging, &result)
		})
		return result, err
	})
	result.NotStarted = notStarted
	return result, err
}

func (request *SacctImport) spool(ctx context.Context, file io.Writer, log *slog.Logger) (records, notStarted int, err error) {
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	err = request.each(ctx, func(name string, input io.Reader) error {
		for record, err := range sacct.Parse(input, sacct.Options{
			Columns: request.Columns, Delimiter: request.Delimiter, Zone: request.Zone,
			Warn:       func(line int, message string) { log.Warn(message, "file", name, "line", line) },
			NotStarted: func(int, string) { notStarted++ },
		}) {
			if placed, ok := errors.AsType[*sacct.Error](err); ok {
				return fmt.Errorf("%s:%d: %w", name, placed.Line, placed.Err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if records++; encoder.Encode(record) != nil {
				break // Flush has the error
			}
		}
		return out.Flush()
	})
	return records, notStarted, err
}

func eachBatch(spool io.ReadSeeker, take func([]metric.Accounting) error) error {
	const batchBytes = 32 << 20
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for decoder := json.NewDecoder(bufio.NewReader(spool)); decoder.More(); {
		var batch []metric.Accounting
		for end := decoder.InputOffset() + batchBytes; decoder.InputOffset() < end && decoder.More(); {
			batch = append(batch, metric.Accounting{})
			if err := decoder.Decode(&batch[len(batch)-1]); err != nil {
				return err
			}
		}
		if err := take(batch); err != nil {
			return err
		}
	}
	return nil
}

// addNewRecords only counts if staging is nil.
func addNewRecords(ctx context.Context, batch []metric.Accounting, existing *Reader, staging *stager, result *ImportResult) error {
	q, byID, known := JobQuery{From: metric.MaxTime}, map[string][]int{}, make([]bool, len(batch))
	for i, a := range batch {
		q.From, q.To, byID[a.Job] = min(q.From, a.Start), max(q.To, a.End), append(byID[a.Job], i)
	}
	if existing != nil {
		for run, err := range existing.Runs(ctx, q) {
			if err != nil {
				return err
			}
			for _, i := range byID[run.ID] {
				known[i] = known[i] || hasAllOf(&run.Job, &batch[i])
			}
		}
	}
	for i, a := range batch {
		if known[i] {
			result.Repeated++
			continue
		}
		if result.Added++; staging != nil {
			if err := staging.addAccounting(a); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// hasAllOf reports whether a run holds all that a record says. The merge would
// take a repeat as well, but the store would grow, and the job be scored again.
func hasAllOf(job *metric.Job, a *metric.Accounting) bool {
	// The scheduler counts whole seconds, and nodes do not.
	covers := job.Start <= a.Start.Add(time.Second) && job.End >= a.End.Add(-time.Second) && (a.Running || !job.Running)
	agrees := func(stored, said string) bool { return said == "" || stored == said }
	// A run that has ended has outgrown the state that it had while running.
	outcome := a.Running && job.State != "" || agrees(job.State, a.State) && agrees(job.ExitCode, a.ExitCode)
	if !covers || !outcome || !agrees(job.Cluster, a.Cluster) || !agrees(job.User, a.User) || !agrees(job.UID, a.UID) ||
		!agrees(job.Account, a.Account) || !agrees(job.Partition, a.Partition) || !agrees(job.Name, a.Name) ||
		a.Submit != 0 && job.Submit != a.Submit || a.Attempt != 0 && job.Attempt != a.Attempt ||
		a.TimeLimitSeconds != 0 && job.TimeLimitSeconds != a.TimeLimitSeconds || job.Ranks < a.Ranks {
		return false
	}
	var cpus, gpus, memory bool
	for _, span := range job.Spans {
		cpus, gpus, memory = cpus || span.CPUs > 0, gpus || span.GPUs > 0, memory || span.MemoryBytes > 0
	}
	if len(job.Spans) > 0 && (a.CPUs > 0 && !cpus || a.GPUs > 0 && !gpus || a.MemoryBytes > 0 && !memory) {
		return false
	}
	ended := map[string]bool{}
	for _, step := range job.Steps {
		ended[step.ID] = !step.Running
	}
	nodes := job.Nodes()
	return !slices.ContainsFunc(a.Nodes, func(node string) bool { _, held := slices.BinarySearch(nodes, node); return !held }) &&
		!slices.ContainsFunc(a.Aliases, func(alias string) bool { return !slices.Contains(job.Aliases, alias) }) &&
		!slices.ContainsFunc(a.Steps, func(step metric.Step) bool { over, seen := ended[step.ID]; return !seen || !over && !step.Running })
}
