package aggregate

import (
	"context"
	"log/slog"
	"time"

	"strobe/aggregate/internal/root"
	"strobe/internal/disk"
	"strobe/metric"
	"strobe/query"
)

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
			if members := p.root.Members(); len(members)+p.members > 0 { // an empty tree is written only once
				p.write(true, members)
			}
		case <-lost:
			return true
		case <-ctx.Done():
			p.write(false, p.root.Members())
			return false
		}
	}
}

func (p *treePublisher) write(running bool, members []query.Member) {
	err := disk.ReplaceJSON(p.dir, query.TreeFile, query.Tree{Root: p.name, Time: metric.TimeOf(time.Now()), Running: running, Members: members})
	if err != nil && !p.failing {
		p.log.Warn("`strobe tree` will be out of date", "error", err)
	}
	p.members, p.failing = len(members), err != nil
}
