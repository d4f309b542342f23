package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"strobe/query"
	"strobe/view/top"
)

type topCommand struct {
	sourceFlags
	Jobs     bool          `help:"Begin with the jobs. In a pipe, leave the nodes out."`
	Sort     string        `enum:"node,cpu,mem,gpu,network,lustre,power" default:"cpu" placeholder:"COLUMN" help:"node, cpu (the default), mem, gpu, network, lustre or power."`
	Interval time.Duration `default:"2s" placeholder:"D" help:"The time between updates; 2s by default."`
}

func (*topCommand) Help() string {
	return examples("Shows the last few seconds. Tab changes between nodes and jobs, Enter shows a job's nodes, < and > choose the column to sort by, "+
		"r reverses it, and q ends. A job's CPUS and MEMORY are its own; its other figures are those of its whole nodes. "+
		"Through a server, you see what your role allows. In a pipe it prints one frame.",
		"strobe top",
		"ssh -t login1 strobe top --jobs",
		"strobe top --data /var/lib/strobe --sort mem | less")
}

func (c *topCommand) Validate() error {
	if c.Interval < 100*time.Millisecond {
		return errors.New("--interval must be at least 100ms")
	}
	return nil
}

func (c *topCommand) Run(source query.Service) error {
	return top.Run(context.Background(), top.Options{Source: source, Interval: c.Interval, Sort: c.Sort, Jobs: c.Jobs}, os.Stdin, os.Stdout)
}
