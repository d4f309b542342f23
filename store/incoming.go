package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// An import writes journal segments in stagingDir, and renames that into
// readyDir. The rename commits it; the store's writer then adopts the segments.
const (
	incomingDir    = "incoming"
	stagingDir     = incomingDir + "/staging"
	readyDir       = incomingDir + "/ready"
	importLockName = incomingDir + "/lock"
)

// stager writes an import's segments.
type stager struct {
	dir      disk.Dir
	segment  journal.Encoder
	finished int
}

func (s *stager) addTable(node string, t *metric.Table) error {
	if err := s.makeRoom(); err != nil {
		return err
	}
	return s.segment.AddTable(node, t)
}

func (s *stager) addAccounting(a metric.Accounting) error {
	err := s.makeRoom()
	s.segment.AddAccounting(a)
	return err
}

func (s *stager) makeRoom() error {
	const mostHeld, mostBytes = 8 << 20, 16 << 20
	if s.segment.Full() || s.segment.Held() >= mostHeld || s.segment.Pending() >= mostBytes {
		return s.finishSegment()
	}
	return nil
}

func (s *stager) finishSegment() error {
	record, _ := s.segment.TakeRecord(nil)
	s.segment = journal.Encoder{}
	s.finished++
	return disk.WriteFile(s.dir, fmt.Sprintf("%s/%010d.log", stagingDir, s.finished), record)
}

func (s *stager) commit() error {
	if err := s.finishSegment(); err != nil {
		return err
	}
	return s.dir.Rename(stagingDir, path.Join(readyDir, rand.Text()))
}

// readyImports passes over stray files, on which the writer would wait for ever.
func readyImports(dir disk.Dir) ([]string, error) {
	const randomText, shortest = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 26
	names, err := dir.List(readyDir)
	return slices.DeleteFunc(names, func(name string) bool { return len(name) < shortest || strings.Trim(name, randomText) != "" }), err
}

// lockImports makes the store in dir if there is none, waits for other imports,
// and settles what an interrupted one has left.
func lockImports(ctx context.Context, dir string, log *slog.Logger) (io.Closer, error) {
	if err := drain(ctx, dir, log); err != nil {
		return nil, err
	}
	lock, err := disk.OS(dir).Lock(importLockName)
	for errors.Is(err, disk.ErrLocked) {
		if err = pause(ctx); err == nil {
			lock, err = disk.OS(dir).Lock(importLockName)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := errors.Join(disk.OS(dir).Remove(stagingDir), drain(ctx, dir, log)); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// drain returns once the store in dir exists and has adopted every committed
// import: by itself if it has no writer, and otherwise by waiting for that.
func drain(ctx context.Context, dir string, log *slog.Logger) error {
	for {
		waiting, err := readyImports(disk.OS(dir))
		if err != nil {
			return err
		}
		if exists, err := disk.Exists(disk.OS(dir), manifestName); err != nil || exists && len(waiting) == 0 {
			return err
		}
		if err = openAndClose(ctx, dir, log); errors.Is(err, disk.ErrLocked) {
			err = pause(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// openAndClose runs a writer with the settings that the store last had.
func openAndClose(ctx context.Context, dir string, log *slog.Logger) error {
	config, err := lastConfig(dir)
	if err != nil {
		return err
	}
	w, err := Open(config, log)
	if err != nil {
		return err
	}
	return w.Close(ctx)
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
