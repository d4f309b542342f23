package accounting

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/aggregate/internal/process"
	"strobe/internal/sacct"
	"strobe/metric"
)

// A job in this state is listed with only the nodes that it has yet to leave.
const stateCompleting = "COMPLETING"

// newDelimiter returns one that no job can have in its name, as it did not
// exist when the job was named. Slurm escapes nothing.
func newDelimiter() string { return "~" + rand.Text()[:12] + "~" }

// sacctColumns returns the columns to ask for. The last holds no free text, so that
// a newline in a job's name cannot be taken for the end of its row.
func (p *poller) sacctColumns(ctx context.Context) ([]string, error) {
	if p.columns != nil {
		return p.columns, nil
	}
	help, err := p.run(ctx, "sacct", "--helpformat")
	if err != nil {
		return nil, err
	}
	p.columns = []string{
		"JobIDRaw", "JobID", "User", "UID", "Account", "Partition", "JobName", "State", "ExitCode",
		"Submit", "Start", "End", "Timelimit", "NodeList", "AllocTRES", "NTasks",
	}
	for _, newer := range []string{"Restarts", "SLUID"} {
		if slices.Contains(strings.Fields(string(help)), newer) {
			p.columns = append(p.columns, newer)
		}
	}
	return p.columns, nil
}

// askSacct returns the runs that were going on at some time in a period.
func (p *poller) askSacct(ctx context.Context, from, to, now metric.Time) ([]metric.Accounting, error) {
	columns, err := p.sacctColumns(ctx)
	if err != nil {
		return nil, err
	}
	const layout = "2006-01-02T15:04:05"
	delimiter := newDelimiter()
	text, err := p.run(ctx, "sacct", "--allusers", "--local", "--duplicates", "--parsable2", "--noheader", "--noconvert",
		"--starttime="+from.UTC().Format(layout), "--endtime="+to.Add(time.Second).UTC().Format(layout),
		"--delimiter="+delimiter, "--format="+strings.Join(columns, ","))
	if err != nil {
		return nil, err
	}
	return p.parse(bytes.NewReader(text), columns, delimiter, now), nil
}

func (p *poller) parse(text io.Reader, columns []string, delimiter string, now metric.Time) (records []metric.Accounting) {
	var skipped []error
	for a, err := range sacct.Parse(text, sacct.Options{Columns: columns, Delimiter: delimiter, Zone: time.UTC, Now: now}) {
		if err != nil {
			skipped = append(skipped, err)
			continue
		}
		if a.Running {
			// Nodes report the steps meanwhile, and each new one would be a new record.
			a.Steps, a.Ranks, a.ExitCode = nil, 0, ""
		}
		records = append(records, a)
	}
	if len(skipped) > 0 && time.Since(p.warned) > time.Hour {
		p.warned = time.Now()
		p.log.Warn("left out rows of Slurm's that cannot be read", "rows", len(skipped), "first", skipped[0])
	}
	return records
}

// askSqueue returns the runs that the controller remembers: those that are
// going on, and those of the last few minutes.
func (p *poller) askSqueue(ctx context.Context, now metric.Time) ([]metric.Accounting, error) {
	fields := []string{
		"JobID", "JobArrayID", "HetJobID", "HetJobOffset", "RestartCnt", "UserName", "UserID", "Account", "Partition", "Name",
		"State", "exit_code", "SubmitTime", "StartTime", "EndTime", "TimeLimit", "NodeList", "tres-alloc", "NumTasks",
	}
	const states = "RUNNING,SUSPENDED,COMPLETING,COMPLETED,CANCELLED,FAILED,TIMEOUT,NODE_FAIL,PREEMPTED,BOOT_FAIL,DEADLINE,OUT_OF_MEMORY"
	delimiter := newDelimiter()
	text, err := p.run(ctx, "squeue", "--all", "--local", "--array", "--noheader", "--noconvert", "--states="+states,
		"--Format="+strings.Join(fields, ":"+delimiter+",")+":"+delimiter)
	if err != nil {
		return nil, err
	}
	values := strings.Split(string(text), delimiter)
	if len(values)%len(fields) != 1 {
		return nil, fmt.Errorf("squeue printed %d fields, which do not make rows of %d", len(values)-1, len(fields))
	}
	var rows bytes.Buffer
	job := map[string]string{}
	for values := range slices.Chunk(values[:len(values)-1], len(fields)) {
		for i, name := range fields {
			job[name] = strings.TrimSpace(values[i])
			if name != "Name" && slices.Contains([]string{"(null)", "N/A", "NOT_SET"}, job[name]) {
				job[name] = ""
			}
		}
		// A job with no nodes was cancelled before it began.
		if row := asSacct(job); job["NodeList"] != "" || job["State"] == stateCompleting {
			rows.WriteString(strings.Join(row, delimiter) + "\n")
		}
	}
	columns := []string{
		"JobIDRaw", "JobID", "Restarts", "User", "UID", "Account", "Partition", "JobName", "State", "ExitCode",
		"Submit", "Start", "End", "Timelimit", "NodeList", "AllocTRES", "NTasks",
	}
	return p.parse(&rows, columns, delimiter, now), nil
}

// asSacct returns the row that sacct would print for a job of squeue's.
func asSacct(job map[string]string) []string {
	id, state, end := job["JobArrayID"], job["State"], job["EndTime"]
	if leader := job["HetJobID"]; leader != "" && leader != "0" {
		id = leader + "+" + job["HetJobOffset"]
	}
	switch state {
	case "CONFIGURING", "SIGNALING", metric.StateResizing:
		state, end = "RUNNING", ""
	case "RUNNING", "SUSPENDED", "STOPPED", stateCompleting:
		end = "" // it is only a forecast
	}
	return []string{
		job["JobID"], id, job["RestartCnt"], job["UserName"], job["UserID"], job["Account"], job["Partition"], job["Name"], state,
		exitCode(job["exit_code"]), job["SubmitTime"], job["StartTime"], end, job["TimeLimit"], job["NodeList"], job["tres-alloc"], job["NumTasks"],
	}
}

// exitCode returns "STATUS:SIGNAL". Older versions of squeue print a wait status.
func exitCode(field string) string {
	status, err := strconv.ParseUint(field, 10, 32)
	switch {
	case err != nil:
		return field
	case status > 0xffff:
		return ""
	}
	return fmt.Sprintf("%d:%d", status>>8, status&0x7f)
}

const (
	maxOutputBytes  = 128 << 20
	maxMessageBytes = 512
)

var (
	errTooLong = fmt.Errorf("it printed more than %d MiB", maxOutputBytes>>20)
	errTooSlow = errors.New("it did not answer")
)

// output runs a program, with no shell, and returns all that it printed or an error.
func output(ctx context.Context, timeout time.Duration, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx, stop := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w in %s", errTooSlow, timeout))
	defer stop()
	stdout := &process.Output{Limit: maxOutputBytes, Overflow: func() { cancel(errTooLong) }}
	stderr := &process.Output{Limit: maxMessageBytes}

	cmd := process.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	// These variables would change which jobs are printed, and how.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SACCT_") || strings.HasPrefix(variable, "SQUEUE_") || strings.HasPrefix(variable, "SLURM_CLUSTERS=")
	})
	cmd.Env = append(cmd.Env, "TZ=UTC", "LC_ALL=C", "SLURM_TIME_FORMAT=%s")
	err := cmd.Run()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s: %w", program, context.Cause(ctx))
	} else if message := bytes.TrimSpace(stderr.Data); err != nil && len(message) > 0 {
		return nil, fmt.Errorf("%s: %w: %s", program, err, message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return stdout.Data, nil
}
