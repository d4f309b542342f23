package cli

import (
	"cmp"

	"strobe/client/shm"
	"strobe/daemon/publish"
)

type publishCommand struct {
	Socket   string   `placeholder:"PATH" help:"strobed's socket (default $$STROBE_SOCKET, or ${socket})."`
	Tag      []string `placeholder:"K=V" sep:"none" help:"A tag for everything given; may be repeated."`
	Phase    string   `placeholder:"NAME" xor:"phase" help:"End the current phase and enter this one."`
	EndPhase bool     `xor:"phase" help:"End the current phase."`
	Values   []string `arg:"" optional:"" name:"name=value" help:"NAME=VALUE sets a gauge, and NAME+=VALUE adds to a counter."`

	updates []publish.Update
}

func (*publishCommand) Help() string {
	return examples("The values go to the set app, under the job and the user that run the command. "+
		"A phase lasts until the next one with the same tags, or the job's end.",
		"strobe publish --tag solver=cg residual=1.5e-6",
		"strobe publish files_done+=1",
		"strobe publish --phase stage_in")
}

func (c *publishCommand) Validate() (err error) {
	c.updates, err = publish.Parse(c.Values, c.Tag, c.Phase, c.EndPhase)
	return err
}

func (c *publishCommand) Run() error {
	return publish.Send(cmp.Or(c.Socket, shm.SocketPath()), c.updates)
}
