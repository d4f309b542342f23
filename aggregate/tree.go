package aggregate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"strobe/aggregate/internal/root"
	"strobe/internal/disk"
	"strobe/metric"
)

const treeName = "state/tree.json"

// Member is a node or a relay, as the root sees it.
type Member = root.Member

// Tree is who is connected where. A root keeps it in its store's directory.
type Tree struct {
	Root string      `json:"root"`
	Time metric.Time `json:"time"`
	// Running is false once the root has stopped. It stays true if it was killed.
	Running bool     `json:"running"`
	Members []Member `json:"members"`
}

// ReadTree returns what the root of the store in dir wrote last.
func ReadTree(dir string) (tree Tree, err error) {
	if err = disk.ReadJSON(disk.OS(dir), treeName, &tree); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("no `strobe aggregate` has run on %s", dir)
	}
	return tree, err
}

type treePublisher struct {
	root *root.Root
	name string
	dir  disk.Dir
	log  *slog.Logger

	members int
	failing bool
}

// run publishes until ctx ends, or reports that the store was lost first.
func (p *treePublisher) run(ctx context.Context, lost <-chan struct{}) bool {
	for {
		// A large tree is written less often, so that this stays a small part of the work.
		select {
		case <-time.After(time.Second + time.Duration(p.members)*time.Millisecond/2):
			p.publish(false)
		case <-lost:
			return true
		case <-ctx.Done():
			p.write(false, p.root.Members())
			return false
		}
	}
}

// publish writes the tree, unless it is still empty and always is not set.
func (p *treePublisher) publish(always bool) {
	if members := p.root.Members(); always || len(members)+p.members > 0 {
		p.write(true, members)
	}
}

func (p *treePublisher) write(running bool, members []Member) {
	err := disk.ReplaceJSON(p.dir, treeName, Tree{Root: p.name, Time: metric.TimeOf(time.Now()), Running: running, Members: members})
	if err != nil && !p.failing {
		p.log.Warn("`strobe tree` will be out of date", "error", err)
	}
	p.members, p.failing = len(members), err != nil
}
