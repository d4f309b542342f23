package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"strobe/daemon"
	"strobe/metric"
	"strobe/query/local"
	"strobe/samplers"
	"strobe/samplers/proctree"
	"strobe/score"
	"strobe/store"
)

// The statuses with which a shell says that it could not run a command.
const (
	exitNotExecutable = 126
	exitNotFound      = 127
)

type runCommand struct {
	formatFlag
	Data     string        `placeholder:"DIR" help:"Keep the rows in this store. By default they are removed."`
	Interval time.Duration `default:"100ms" placeholder:"D" help:"Time between samples, from 10ms to 1h (default ${default})."`
	Job      string        `placeholder:"ID" freetext:"" help:"The job's ID (default run-PID)."`
	Report   reportFile    `placeholder:"FILE" help:"Also write the job's page to this .html or .pdf file."`
	Command  []string      `arg:"" passthrough:"partial" name:"cmd" help:"The command and its arguments."`
}

func (*runCommand) Help() string {
	return examples("CPU and memory are those of the command and all that it starts. It keeps its streams, gets the signals "+
		"sent to strobe, and sets the exit status. Scores go to standard error. Flags for strobe come before the command. "+
		"It can publish metrics and read the blackboard as it would under strobed.",
		"strobe run -- make -j8",
		"strobe run --report job.html -- ./solver",
		"strobe run --data ./store --job test1 -- mpirun -n 4 ./solver")
}

func (c *runCommand) Validate() error {
	if len(c.Command) > 0 && c.Command[0] == "--" {
		c.Command = c.Command[1:]
		if len(c.Command) == 0 {
			return errors.New("expected a command after --")
		}
	}
	if err := samplers.CheckInterval(c.Interval); err != nil {
		return fmt.Errorf("--interval %w", err)
	}
	if c.Job == "" {
		c.Job = "run-" + strconv.Itoa(os.Getpid())
	}
	return metric.CheckJobID(c.Job)
}

func (c *runCommand) Run() error {
	path, err := proctree.LookPath(c.Command[0])
	if err != nil {
		return cannotStart(err)
	}
	if c.Report != "" {
		if err := c.Report.checkDirectory(); err != nil {
			return err
		}
	}
	// Scores that nobody reads must not cost the command's status.
	survivePipe()
	exit, err := c.runAndScore(path)
	if err != nil {
		return err
	}
	if exit.Interrupted {
		// A shell leaves its loop at Ctrl-C only if its child dies of the signal.
		signal.Reset(syscall.SIGINT)
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGINT)
	}
	return exitStatus(exit.Status)
}

// runAndScore fails only if the command was not started.
func (c *runCommand) runAndScore(path string) (exit proctree.Exit, err error) {
	tree, dir := proctree.New(c.Job), c.Data
	if dir == "" {
		if dir, err = os.MkdirTemp("", "strobe-run-"); err != nil {
			return exit, fmt.Errorf("%w; set TMPDIR, or give --data", err)
		}
		defer os.RemoveAll(dir)
	}
	config := daemon.DefaultConfig()
	config.Sampling.Interval = c.Interval
	config.Node.StateDir = ""
	if metric.CheckNodeName(config.Node.Name) != nil {
		config.Node.Name = "localhost"
	}
	if err := c.awaitFreeTick(config.Node.Name); err != nil {
		return exit, err
	}
	// Sources that this user may not read are no news here.
	pipeline, err := startPipeline(dir, config.Node.Name, newLog(slog.LevelError))
	if err != nil {
		return exit, err
	}
	if err := tree.Prepare(); err != nil {
		return exit, errors.Join(err, pipeline.close())
	}

	d := daemon.New(config.Node, c.plans(&config, tree), pipeline.sender, pipeline.log)
	stopApps := serveApplications(d, config, c.Job)

	start := metric.TimeOf(time.Now())
	if err := tree.Start(path, c.Command); err != nil {
		stopApps(new(metric.Table), new(metric.Table))
		return exit, errors.Join(cannotStart(err), pipeline.close())
	}
	exit, err = c.monitor(tree, start, d, pipeline, stopApps)
	if err = errors.Join(err, pipeline.close()); err == nil {
		err = c.printScores(dir, start)
	}
	if err != nil {
		warn("cannot score the command: %v", err)
	}
	if err := c.writeReport(dir, start); err != nil {
		warn("cannot write the report: %v", err)
	}
	return exit, nil
}

// awaitFreeTick keeps two runs of one ID from filing rows under the same tick.
func (c *runCommand) awaitFreeTick(node string) error {
	const patience = 2 * time.Second
	if c.Data == "" {
		return nil
	}
	reader, err := store.OpenReader(c.Data)
	if err != nil {
		return nil //nolint:nilerr // a new store, or one whose fault shows on opening it to write
	}
	now := metric.TimeOf(time.Now())
	free := now
	q := store.Query{Set: proctree.Schema.Set, Nodes: []string{node}, Instances: []string{c.Job}, From: now.Truncate(c.Interval)}
	for series, err := range reader.Scan(context.Background(), q) {
		if err != nil {
			return err
		}
		for _, tick := range series.Times {
			free = max(free, tick.Truncate(c.Interval).Add(c.Interval))
		}
	}
	if free.Sub(now) > patience {
		return fmt.Errorf("the last run of job %s has this store's ticks until %s; give this run another --job", c.Job, free)
	}
	time.Sleep(time.Until(free.UTC()))
	return nil
}

func (c *runCommand) printScores(dir string, start metric.Time) error {
	report, err := computeScores(dir, c.Job+"@"+start.String(), score.Config{})
	if err != nil {
		return err
	}
	for _, resource := range report.Resources {
		if resource.Name == "memory" && resource.PeakValue == nil {
			for figure := range resource.Reasons {
				resource.Reasons[figure] = "the command ended before its memory could be read"
			}
		}
	}
	return printReport(os.Stderr, c.Format, report)
}

func (c *runCommand) writeReport(dir string, start metric.Time) error {
	if c.Report == "" {
		return nil
	}
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	return c.Report.write(context.Background(), local.Service{View: reader}, c.Job+"@"+start.String())
}

func cannotStart(err error) error {
	warn("cannot run %s", strings.TrimPrefix(err.Error(), "exec: "))
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitStatus(exitNotFound)
	}
	return exitStatus(exitNotExecutable)
}

// plans has the process tree in place of the samplers that read a scheduler's jobs.
func (c *runCommand) plans(config *daemon.Config, tree *proctree.Tree) []samplers.Plan {
	plans := slices.DeleteFunc(config.Plans(), func(p samplers.Plan) bool { return strings.HasPrefix(p.Name, proctree.Schema.Set) })
	return append(plans, samplers.Plan{
		Name: proctree.Schema.Set, Enabled: true, Interval: c.Interval, ReadInterval: c.Interval,
		Open: func() (samplers.Sampler, error) { return tree, nil },
	})
}

// monitor samples until the command exits, whatever goes wrong in doing so.
func (c *runCommand) monitor(tree *proctree.Tree, start metric.Time, d *daemon.Daemon, p *pipeline, stopApps closeApps) (exit proctree.Exit, err error) {
	span := metric.Span{
		Job: c.Job, From: start, User: userName(), Name: filepath.Base(c.Command[0]),
		CPUs: runtime.NumCPU(), MemoryBytes: physicalMemory(),
	}
	// Readings at the very start and end make the totals exact, however short
	// the command. They are filed under the ticks before and after it.
	var edge, appOrigins, appEdge metric.Table
	send := func(t *metric.Table, tick, at metric.Time) error {
		if len(t.Rows) == 0 {
			return nil
		}
		t.Time, t.Offset, t.Interval = tick, metric.Offset(at-tick), c.Interval
		return p.sender.Send(t)
	}
	tree.Origin(&edge)
	err = errors.Join(d.StartJob(span), send(&edge, start.Truncate(c.Interval), start))

	ctx, stop := context.WithCancel(context.Background())
	sampled := make(chan error)
	go func() { sampled <- d.Sample(ctx) }()
	exit = tree.Wait(c.Interval)
	span.To = metric.TimeOf(time.Now())
	stop()

	err = errors.Join(err, tree.Closing(&edge), <-sampled)
	stopApps(&appOrigins, &appEdge)
	before := span.To.Truncate(c.Interval)
	after := before.Add(c.Interval)
	return exit, errors.Join(err, send(&edge, after, span.To),
		send(&appOrigins, before, max(start, before)), send(&appEdge, after, span.To), d.EndJob(span))
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

// physicalMemory returns 0 if it is unknown.
func physicalMemory() uint64 {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) != nil {
		return 0
	}
	return uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // narrower on some architectures
}
