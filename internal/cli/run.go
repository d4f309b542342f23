package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"strobe/daemon"
	"strobe/internal/proctree"
	"strobe/metric"
	"strobe/samplers"
	"strobe/score"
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
	Job      string        `placeholder:"ID" help:"The job's ID (default run-PID)."`
	Command  []string      `arg:"" passthrough:"partial" name:"cmd" help:"The command and its arguments."`
}

func (*runCommand) Help() string {
	return examples("CPU and memory are those of the command and all that it starts. It keeps its streams, gets the signals "+
		"sent to strobe, and sets the exit status. Scores go to standard error.",
		"strobe run -- make -j8",
		"strobe run --data ./store --job test1 -- mpirun -n 4 ./solver")
}

func (c *runCommand) Validate() error {
	if len(c.Command) > 0 && c.Command[0] == "--" {
		if c.Command = c.Command[1:]; len(c.Command) == 0 {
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
	if _, err := exec.LookPath(c.Command[0]); err != nil {
		return cannotStart(err)
	}
	dir := c.Data
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "strobe-run-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	config := daemon.DefaultConfig()
	config.Sampling.Interval = c.Interval
	config.Node.StateDir = ""
	if metric.CheckNodeName(config.Node.Name) != nil {
		config.Node.Name = "localhost"
	}
	// Sources that this user may not read are no news here.
	pipeline, err := startPipeline(dir, config.Node.Name, newLog(slog.LevelError))
	if err != nil {
		return err
	}

	start := metric.TimeOf(time.Now())
	tree, err := proctree.Start(c.Job, c.Command)
	if err != nil {
		return errors.Join(cannotStart(err), pipeline.close())
	}
	status, err := c.monitor(tree, start, config, pipeline)
	if err = errors.Join(err, pipeline.close()); err == nil {
		err = printScores(os.Stderr, c.Format, dir, c.Job+"@"+start.String(), score.Config{})
	}
	if err != nil {
		warn("cannot score the command: %v", err)
	}
	return exitStatus(status)
}

func cannotStart(err error) error {
	warn("%v", err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitStatus(exitNotFound)
	}
	return exitStatus(exitNotExecutable)
}

// monitor samples until the command exits, whatever goes wrong in doing so.
func (c *runCommand) monitor(tree *proctree.Tree, start metric.Time, config daemon.Config, p *pipeline) (status int, err error) {
	plans := append(config.Plans(), samplers.Plan{
		Name: proctree.Schema.Set, Enabled: true, Interval: c.Interval, ReadInterval: c.Interval,
		Open: func() (samplers.Sampler, error) { return tree, nil },
	})
	d := daemon.New(config.Node, plans, p.sender, p.log)
	span := metric.Span{
		Job: c.Job, From: start, User: userName(), Name: filepath.Base(c.Command[0]),
		CPUs: runtime.NumCPU(), MemoryBytes: physicalMemory(),
	}
	// Readings at the very start and end make the totals exact, however short
	// the command. They are filed under the ticks before and after it.
	edge := metric.Table{Interval: c.Interval}
	send := func(tick, at metric.Time) error {
		edge.Time, edge.Offset = tick, metric.Offset(at-tick)
		return p.sender.Send(&edge)
	}
	tree.Origin(&edge)
	err = errors.Join(d.StartJob(span), send(start.Truncate(c.Interval), start))

	ctx, stop := context.WithCancel(context.Background())
	sampled := make(chan error)
	go func() { sampled <- d.Sample(ctx) }()
	status = tree.Wait()
	span.To = metric.TimeOf(time.Now())
	stop()

	err = errors.Join(err, tree.Sample(&edge), <-sampled)
	return status, errors.Join(err, send(metric.TimeOf(time.Now()).Truncate(c.Interval).Add(c.Interval), span.To), d.EndJob(span))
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
