package cli

import (
	"context"

	"strobe/internal/control"
	"strobe/internal/units"
	"strobe/metric"
)

type jobCommand struct {
	Start jobStartCommand `cmd:"" help:"A job starts on this node."`
	End   jobEndCommand   `cmd:"" help:"A job ends on this node."`
}

func (*jobCommand) Help() string {
	return examples("Only root and strobed's own user may do this.", "strobe job start 4211 --user ada --name lmp", "strobe job end 4211")
}

type jobFlags struct {
	ID     string `arg:"" help:"The job's ID."`
	Socket string `default:"${socket}" placeholder:"PATH" help:"strobed's socket (default ${default})."`
	User   string `placeholder:"U" freetext:"" help:"Whose job it is."`
	Name   string `placeholder:"N" freetext:"" help:"The job's name."`
}

func (f *jobFlags) check() error {
	if f.ID == "" {
		return nil // reported as missing or empty
	}
	return metric.CheckJobID(f.ID)
}

func (f *jobFlags) request(op string) control.Request {
	return control.Request{Op: op, Job: f.ID, User: metric.CleanText(f.User), Name: metric.CleanText(f.Name)}
}

type jobStartCommand struct {
	jobFlags
	CPUs   uint16     `name:"cpus" placeholder:"N" help:"CPUs allocated on this node (default all)."`
	Memory units.Size `placeholder:"SIZE" help:"Memory allocated on this node, such as 64GiB (default all)."`
	GPUs   uint16     `name:"gpus" placeholder:"N" help:"GPUs allocated on this node."`
}

func (*jobStartCommand) Help() string {
	return examples("Run it on each of the job's nodes. Running it again only adds details.", "strobe job start 4211 --user ada --name lmp")
}

func (c *jobStartCommand) Validate() error { return c.check() }

func (c *jobStartCommand) Run() error {
	request := c.request(control.StartJob)
	request.CPUs, request.MemoryBytes, request.GPUs = int(c.CPUs), uint64(c.Memory), int(c.GPUs)
	return control.Call(context.Background(), c.Socket, request)
}

type jobEndCommand struct{ jobFlags }

func (*jobEndCommand) Help() string {
	return examples("Run it on each of the job's nodes.", "strobe job end 4211")
}

func (c *jobEndCommand) Validate() error { return c.check() }

func (c *jobEndCommand) Run() error {
	return control.Call(context.Background(), c.Socket, c.request(control.EndJob))
}
