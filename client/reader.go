package client

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"strobe/client/shm"
)

// Status says how far a reading can be trusted. With any of them, the values
// are whole, and the last that were written.
type Status int

// The states of a row.
const (
	Fresh Status = iota
	// Stale means that the row has not been written for three intervals, and at least a second.
	Stale
	// Replaced means that the daemon has stopped, or has moved on to a new file.
	Replaced
)

// Reading is one metric on the blackboard. What is unknown is NaN.
type Reading struct {
	Value float64
	// Rate is a counter's increase per second over the last interval.
	Rate float64
}

// Reader reads some metrics of one row of the blackboard. Read may be called
// from several goroutines, but not during Reopen or Close.
type Reader struct {
	path, set, instance string
	metrics             []string
	clock               shm.Clock

	memory []byte
	header *shm.BoardHeader
	row    shm.Row
	// words has the position of each metric in a copy of the row.
	words []int
}

// OpenReader finds metrics on the blackboard at path. An empty path is
// $STROBE_BLACKBOARD, or else the file beside the daemon's socket. A set appears
// at its first tick.
func OpenReader(path, set, instance string, metrics ...string) (*Reader, error) {
	r := &Reader{path: cmp.Or(path, shm.BoardPath()), set: set, instance: instance, metrics: slices.Clone(metrics), clock: shm.NewClock()}
	if err := r.Reopen(); err != nil {
		return nil, err
	}
	return r, nil
}

// Read fills one Reading for each metric, all of the same tick, and returns when
// they were taken. It makes no system call, and never waits for the daemon.
func (r *Reader) Read(readings []Reading) (time.Time, Status) {
	readings = readings[:len(r.words)]
	for {
		sequence := r.row[0].Load()
		row := r.row.Copy(sequence)
		at, expires := row[shm.WordTime].Load(), row[shm.WordExpires].Load()
		for i, word := range r.words {
			readings[i] = Reading{math.Float64frombits(row[word].Load()), math.Float64frombits(row[word+1].Load())}
		}
		if r.row[0].Load() != sequence {
			continue
		}
		status := Fresh
		if r.header.Replaced.Load() != 0 {
			status = Replaced
		} else if r.clock.Now() > int64(expires) {
			status = Stale
		}
		return time.UnixMicro(int64(at)), status
	}
}

// Reopen finds the row in the current file. After an error, the Reader is as it was.
func (r *Reader) Reopen() error {
	memory, err := mapBoard(r.path)
	if err != nil {
		return err
	}
	row, words, err := r.locate(memory)
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", r.path, err), syscall.Munmap(memory))
	}
	err = r.Close()
	r.memory, r.header, r.row, r.words = memory, shm.HeaderOfBoard(memory), row, words
	return err
}

// Close unmaps the blackboard.
func (r *Reader) Close() error {
	memory := r.memory
	r.memory, r.header, r.row = nil, nil, nil
	if memory == nil {
		return nil
	}
	return syscall.Munmap(memory)
}

func mapBoard(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < int64(shm.BoardHeaderBytes) {
		return nil, fmt.Errorf("%s is not a blackboard", path)
	}
	return syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_POPULATE)
}

func (r *Reader) locate(memory []byte) (row shm.Row, words []int, err error) {
	header := shm.HeaderOfBoard(memory)
	end := shm.BoardHeaderBytes + int(header.DirectoryBytes)
	rowsAt := (end + 63) &^ 63
	if string(header.Magic[:]) != shm.BoardMagic || header.Version != shm.BoardVersion || rowsAt > len(memory) {
		return nil, nil, fmt.Errorf("not a blackboard of layout %d", shm.BoardVersion)
	}
	names, offset, err := r.search(string(memory[shm.BoardHeaderBytes:end]))
	if err != nil {
		return nil, nil, err
	}
	size := 8 * shm.RowWords(len(names))
	if offset%8 != 0 || offset > len(memory)-rowsAt-size {
		return nil, nil, errors.New("the file is damaged")
	}
	for _, name := range r.metrics {
		at := slices.Index(names, name)
		if at < 0 {
			return nil, nil, fmt.Errorf("set %s has no metric %q; it has %s", r.set, name, strings.Join(names, ", "))
		}
		words = append(words, shm.WordValues+2*at)
	}
	return shm.Words(memory[rowsAt+offset:][:size]), words, nil
}

// search returns the metrics of the Reader's set, and the offset of its row.
func (r *Reader) search(directory string) (names []string, offset int, err error) {
	var set string
	err = fmt.Errorf("there is no set %q; see [blackboard] sets, and whether this host has its source", r.set)
	for _, line := range strings.Split(directory, "\n") {
		switch fields := strings.Split(line, "\t"); {
		case len(fields) < 2:
		case fields[0] == "set":
			set = fields[1]
			if set == r.set {
				err = fmt.Errorf("set %s has no instance %q", r.set, r.instance)
			}
		case set != r.set:
		case fields[0] == "metric":
			names = append(names, fields[1])
		case fields[0] == "row" && fields[1] == r.instance && len(fields) > 2:
			at, err := strconv.ParseUint(fields[2], 10, 31)
			return names, int(at), err
		}
	}
	return nil, 0, err
}
