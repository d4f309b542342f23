package transport

import (
	"errors"
	"log/slog"
	"slices"

	"strobe/internal/disk"
	"strobe/transport/internal/backlog"
	"strobe/transport/internal/spool"
)

// spooler copies a Sender's backlog to disk while it is not being delivered. It
// has a goroutine of its own, so that a slow disk delays no tick.
type spooler struct {
	sender *Sender
	dir    disk.Dir
	limit  int
	log    *slog.Logger
	// earlier are the files of past epochs that are yet to be delivered.
	earlier []string

	file    *spool.File
	exists  bool
	cursor  backlog.Cursor
	frames  []byte
	failing bool
	ready   chan struct{}
	last    chan struct{}
	done    chan error
}

func startSpooler(s *Sender, dir disk.Dir, limit int) *spooler {
	p := &spooler{
		sender: s, dir: dir, limit: limit, log: s.log.With("spool", dir.Path(".")), file: spool.NewFile(dir, s.current.producer),
		ready: make(chan struct{}, 1), last: make(chan struct{}), done: make(chan error, 1),
	}
	var removed int
	var err error
	p.earlier, removed, err = spool.List(dir, s.current.producer.Node, 2*int64(limit))
	if err != nil || removed > 0 {
		p.log.Warn("some spooled rows are given up; a gap record will say which", "files", removed, "error", err)
	}
	go func() {
		for {
			select {
			case <-p.ready:
				p.report(p.update(s.keepingUp))
			case <-p.last:
				defer p.file.Close()
				p.done <- p.update(s.current.backlog.Empty)
				return
			}
		}
	}()
	return p
}

// update brings the file up to date, or removes it if needless reports that the backlog needs no copy.
func (p *spooler) update(needless func() bool) error {
	s, e := p.sender, p.sender.current
	if p.file.Size() > 2*int64(p.limit) {
		p.file.Close()
	}
	for {
		var header *spool.Header
		s.mu.Lock()
		if needless() {
			s.mu.Unlock()
			return p.remove()
		}
		if p.file.Size() == 0 || e.backlog.NeedsContext(&p.cursor) {
			p.cursor, header = backlog.Cursor{}, &spool.Header{Producer: e.producer, Store: e.store, Delivered: e.backlog.Delivered()}
		}
		frames, err := e.backlog.AppendFrames(p.frames[:0], ownStream, &p.cursor)
		s.mu.Unlock()

		p.frames, p.cursor.Received = frames, p.cursor.Sent
		if err == nil && header != nil {
			p.exists = true
			err = p.file.Begin(*header)
		}
		if err == nil && len(frames) == 0 {
			return p.file.Sync()
		} else if err == nil {
			err = p.file.Append(frames)
		}
		if err != nil {
			return err
		}
	}
}

func (p *spooler) remove() error {
	if !p.exists {
		return nil
	}
	err := p.file.Remove()
	p.exists = err != nil
	return err
}

func (p *spooler) report(err error) {
	if err != nil {
		p.file.Close() // the next attempt starts afresh
		if !p.failing {
			p.log.Error("cannot write the spool; rows are held in memory only", "error", err)
		}
	}
	p.failing = err != nil
}

// load returns a past epoch, with whatever of it can be read.
func (p *spooler) load(name string) *epoch {
	header, chunks, err := spool.Read(p.dir, name)
	restored, restoreErr := backlog.Restore(p.limit, header.Delivered, slices.Concat(chunks...))
	if err = errors.Join(err, restoreErr); err != nil {
		p.log.Warn("a spool file is damaged; a gap record will say what is lost", "file", name, "error", err)
	}
	return &epoch{producer: header.Producer, store: header.Store, backlog: restored, ended: true, fromSpool: true}
}
