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
	"strings"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/transport/internal/wire"
)

// suffix carries the format's version.
const suffix = ".v1.spool"

// Header says whose batches a file holds, and which store they are for.
type Header struct {
	metric.Producer
	Store string `json:"store,omitempty"`
	// Delivered is as when a stream is opened, and comes before the file's batches.
	Delivered map[string]wire.TablePosition `json:"delivered,omitempty"`
}

// File is the spool of a running epoch. It exists on disk from the first Append.
type File struct {
	dir  disk.Dir
	name string
	out  disk.File
	size int64
	// replaces is set until a new file has taken the place of the old.
	replaces bool
	record   []byte
}

// NewFile returns the File of a producer. Names sort by node, then by age.
func NewFile(dir disk.Dir, producer metric.Producer) *File {
	return &File{dir: dir, name: fmt.Sprintf("%s@%018d%s", producer.Node, int64(producer.Started), suffix)}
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

// Close stops writing, and leaves the file as it is.
func (f *File) Close() {
	if f.out != nil {
		f.out.Close() // what was not synced was not promised
	}
	f.out, f.size = nil, 0
}

// Remove closes and deletes the file.
func (f *File) Remove() error {
	f.Close()
	return errors.Join(f.dir.Remove(f.name), f.dir.Remove(f.name+".new"))
}

// List returns the files that a node's earlier epochs left, oldest first. It
// removes unfinished ones, and the oldest beyond limit bytes in all.
func List(dir disk.Dir, node string, limit int64) (kept []string, removed int, err error) {
	names, err := dir.List(".")
	for _, name := range slices.Backward(names) {
		switch {
		case err != nil || !strings.HasPrefix(name, node+"@"):
		case strings.HasSuffix(name, suffix+".new"):
			err = dir.Remove(name)
		case strings.HasSuffix(name, suffix):
			var size int64
			size, err = disk.Size(dir, name)
			limit -= size
			if err == nil && limit < 0 && len(kept) > 0 {
				removed++
				err = dir.Remove(name)
			} else if err == nil {
				kept = append(kept, name)
			}
		}
	}
	slices.Reverse(kept)
	return kept, removed, err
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
