// Package spool keeps a copy of undelivered batches on a node's disk. Each
// epoch has one file: a header, and then the frames that a peer would be sent.
package spool

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"strobe/internal/disk"
	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// suffix carries the format's version.
const suffix = ".v1.spool"

// Header says whose batches a file holds, and which store they are for.
type Header struct {
	metric.Producer
	Store string `json:"store,omitempty"`
	// These are as when a stream is opened, and come before the file's batches.
	Delivered      map[string]wire.TablePosition `json:"delivered,omitempty"`
	SpansDelivered uint64                        `json:"spans_delivered,omitempty"`
	// Ended has the latest spans whose ends were delivered, for a store that has since been restored from a backup.
	Ended []Report `json:"ended,omitempty"`
}

// Report is a span, and the batch that it was in.
type Report struct {
	Span  metric.Span `json:"span"`
	Batch uint64      `json:"batch"`
}

// File is the spool of a running epoch. It exists on disk from the first Append.
type File struct {
	dir  disk.Dir
	name string
	out  disk.File
	size int64
	// reserve is the room that it leaves on the disk.
	reserve int64
	// replaces is set until a new file has taken the place of the old.
	replaces bool
	record   []byte
}

// NewFile returns the File of a producer, which leaves reserve bytes of the disk free.
// It is named by the epoch's start, but sorts after the earlier files even if the clock has been set back.
func NewFile(dir disk.Dir, producer metric.Producer, reserve int64, earlier []Saved) *File {
	order := int64(producer.Started)
	for _, file := range earlier {
		before, err := strconv.ParseInt(strings.TrimSuffix(file.order(), suffix), 10, 64)
		if err == nil && metric.Time(before).Valid() {
			order = max(order, before+1)
		}
	}
	return &File{dir: dir, reserve: reserve, name: fmt.Sprintf("%s@%018d%s", producer.Node, order, suffix)}
}

// Size returns the length of the file, 0 if none is being written.
func (f *File) Size() int64 { return f.size }

// Begin starts a new file, which replaces any old one at the next Sync.
func (f *File) Begin(header Header) error {
	f.Close()
	out, err := f.dir.Create(f.name + ".new")
	if err != nil {
		return err
	}
	f.out, f.replaces = out, true
	encoded, err := json.Marshal(header)
	if err = errors.Join(err, f.out.Truncate(0)); err != nil {
		return err
	}
	return f.Append(encoded)
}

// Append adds a chunk, which is read back whole or not at all.
func (f *File) Append(chunk []byte) error {
	f.record = binary.LittleEndian.AppendUint32(f.record[:0], uint32(len(chunk)))
	f.record = append(binary.LittleEndian.AppendUint32(f.record, crc32.ChecksumIEEE(chunk)), chunk...)
	if f.reserve > 0 {
		if free, err := f.dir.Free(); err == nil && free < f.reserve+int64(len(f.record)) {
			return fmt.Errorf("%s: %w", f.dir.Path(f.name), syscall.ENOSPC)
		}
	}
	n, err := f.out.WriteAt(f.record, f.size)
	f.size += int64(n)
	return err
}

// Sync makes the chunks durable.
func (f *File) Sync() error {
	if err := f.out.Sync(); err != nil || !f.replaces {
		return err
	}
	f.replaces = false
	return f.dir.Rename(f.name+".new", f.name)
}

// Close stops writing. It leaves the file as it is, and removes one that was never synced.
func (f *File) Close() {
	if f.out != nil {
		f.out.Close() // what was not synced was not promised
	}
	if f.replaces {
		_ = f.dir.Remove(f.name + ".new") // or else List does
	}
	f.out, f.size, f.replaces, f.record = nil, 0, false, nil
}

// Remove closes and deletes the file.
func (f *File) Remove() error {
	f.Close()
	return errors.Join(f.dir.Remove(f.name), f.dir.Remove(f.name+".new"))
}

// Saved is the file of an earlier epoch.
type Saved struct {
	Dir  disk.Dir
	Name string
	Size int64
}

// order sorts as the epochs followed each other.
func (s Saved) order() string { return s.Name[strings.LastIndexByte(s.Name, '@')+1:] }

// List returns the files that the given nodes have left, or all if nodes is nil. It removes unfinished ones.
func List(dir disk.Dir, nodes []string) (files []Saved, err error) {
	names, err := dir.List(".")
	for _, name := range names {
		at := strings.LastIndexByte(name, '@')
		switch {
		case at < 0 || nodes != nil && !slices.Contains(nodes, name[:at]):
		case strings.HasSuffix(name, suffix+".new"):
			err = errors.Join(err, dir.Remove(name))
		case strings.HasSuffix(name, suffix):
			size, sizeErr := disk.Size(dir, name)
			err = errors.Join(err, sizeErr)
			if sizeErr == nil {
				files = append(files, Saved{dir, name, size})
			}
		}
	}
	return files, err
}

// Trim removes the oldest files beyond limit bytes in all, but never the newest. It returns the rest, oldest first.
func Trim(files []Saved, limit int64) (kept []Saved, err error) {
	smallsort.Stable(files, func(a, b Saved) int { return strings.Compare(a.order(), b.order()) })
	for _, file := range slices.Backward(files) {
		limit -= file.Size
		if limit < 0 && len(kept) > 0 {
			err = errors.Join(err, file.Dir.Remove(file.Name))
		} else {
			kept = append(kept, file)
		}
	}
	slices.Reverse(kept)
	return kept, err
}

// Read returns a file's header and chunks, up to any that is torn or damaged,
// which is an error.
func Read(dir disk.Dir, name string) (header Header, chunks [][]byte, err error) {
	data, err := disk.ReadFile(dir, name)
	if err != nil {
		return header, nil, err
	}
	for len(data) >= 8 {
		size, sum := uint64(binary.LittleEndian.Uint32(data)), binary.LittleEndian.Uint32(data[4:])
		if size == 0 || 8+size > uint64(len(data)) || crc32.ChecksumIEEE(data[8:8+size]) != sum {
			break
		}
		chunks, data = append(chunks, data[8:8+size]), data[8+size:]
	}
	if len(chunks) == 0 || json.Unmarshal(chunks[0], &header) != nil {
		return header, nil, fmt.Errorf("%s has no header", dir.Path(name))
	}
	if len(data) > 0 {
		err = fmt.Errorf("the last %d bytes of %s cannot be read", len(data), dir.Path(name))
	}
	return header, chunks[1:], err
}
