package cli

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"strobe/transport"
)

type keygenCommand struct {
	File string `arg:"" help:"Where to write the key. It must not exist."`
}

func (*keygenCommand) Help() string {
	return examples("Whoever has the key can write as any node, so keep it from users.", "strobe keygen /etc/strobe/cluster.key")
}

func (c *keygenCommand) Run() error {
	if err := os.MkdirAll(filepath.Dir(c.File), 0o755); err != nil {
		return err
	}
	if err := transport.GenerateKey(c.File); err != nil {
		return err
	}
	// The aggregator's unit runs as a user of this group, which the packages make.
	if group, err := user.LookupGroup("strobe"); err == nil && os.Geteuid() == 0 {
		gid, _ := strconv.Atoi(group.Gid) // it is a number on Linux
		if err := errors.Join(os.Chown(c.File, 0, gid), os.Chmod(c.File, 0o640)); err != nil {
			return err
		}
	}
	warn("wrote %s; copy it to every node and aggregator, and name it in [security] key_file", c.File)
	return nil
}
