package transport

import (
	"log/slog"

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
	if p.earlier, removed, err = spool.List(dir, s.current.producer.Node, 2*int64(limit)); err != nil || removed > 0 {
		p.log.Warn("some spooled rows are given up; a gap record will say which", "files", removed, "error", err)
	}
	go func() {
		for {
			select {
			case <-p.ready:
				// The newest batch is always unacknowledged for a moment.
				p.report(p.update(1))
			case <-p.last:
				defer p.file.Close()
				p.done <- p.update(0)
				return
			}
		}
	}()
	return p
}

// update brings the file up to date, or removes it if the backlog has at most
// so many batches.
func (p *spooler) update(trivial uint64) error {
	s, e := p.sender, p.sender.current
	s.mu.Lock()
	header := spool.Header{Producer: e.producer, Store: e.store}
	needed := e.backlog.Newest()+1-e.backlog.Oldest() > trivial || e.backlog.Overflowed()
	s.mu.Unlock()
	if !needed {
		if !p.exists {
			return nil
		}
		p.exists = false
		return p.file.Remove()
	}

	if size := p.file.Size(); size == 0 || size > 2*int64(p.limit) {
		p.cursor, p.exists = backlog.Cursor{}, true
		if err := p.file.Begin(header); err != nil {
			return err
		}
	}
	for {
		s.mu.Lock()
		frames, err := e.backlog.AppendFrames(nil, ownStream, &p.cursor)
		s.mu.Unlock()
		if p.cursor.Received = p.cursor.Sent; err == nil && len(frames) == 0 {
			return p.file.Sync()
		} else if err == nil {
			err = p.file.Append(frames)
		}
		if err != nil {
			return err
		}
	}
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
	restorer := backlog.NewRestorer(p.limit)
	for _, chunk := range chunks {
		if err == nil {
			err = restorer.Feed(chunk)
		}
	}
	if err != nil {
		p.log.Warn("a spool file is damaged; a gap record will say what is lost", "file", name, "error", err)
	}
	return &epoch{producer: header.Producer, store: header.Store, backlog: restorer.Backlog, ended: true, past: true}
}
