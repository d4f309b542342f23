package runtable

// A day's file is a header and then the columns. This file reads and writes those as bytes.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"strobe/internal/disk"
)

// column is the name and content of one.
type column struct {
	name string
	data []byte
}

// writeFile completes a day's description, and writes its file.
func writeFile(dir disk.Dir, day *Day, columns []column) error {
	var data []byte
	for _, c := range columns {
		data = append(append(data, byte(len(c.name))), c.name...)
		data = binary.LittleEndian.AppendUint32(data, uint32(len(c.data)))
		data = binary.LittleEndian.AppendUint32(data, checksum(c.data))
	}
	day.HeaderBytes, day.HeaderCRC = len(data), checksum(data)
	for _, c := range columns {
		data = append(data, c.data...)
	}
	return disk.Replace(dir, day.name(), data)
}

// dayFile is an open file.
type dayFile struct {
	disk.File
	header []byte
}

// place is where a column lies in a file.
type place struct {
	name   []byte
	offset int64
	length int
	crc    uint32
}

func openFile(dir disk.Dir, day *Day) (*dayFile, error) {
	file, err := dir.Open(day.name())
	if err != nil {
		return nil, err
	}
	f := &dayFile{File: file}
	f.header, err = f.read(place{name: []byte("the header"), length: day.HeaderBytes, crc: day.HeaderCRC}, nil)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// places yields those of the columns.
func (f *dayFile) places(yield func(place) bool) {
	offset := int64(len(f.header))
	for rest := f.header; len(rest) > 0; {
		end := 1 + int(rest[0])
		p := place{rest[1:end], offset, int(binary.LittleEndian.Uint32(rest[end:])), binary.LittleEndian.Uint32(rest[end+4:])}
		if !yield(p) {
			return
		}
		offset, rest = offset+int64(p.length), rest[end+8:]
	}
}

// read returns a column in buffer, if that has room.
func (f *dayFile) read(p place, buffer []byte) ([]byte, error) {
	data := slices.Grow(buffer[:0], p.length)[:p.length]
	if n, err := f.ReadAt(data, p.offset); n < len(data) {
		return nil, fmt.Errorf("reading %s: %w", p.name, err)
	}
	if checksum(data) != p.crc {
		return nil, fmt.Errorf("%s: %w", p.name, errChecksum)
	}
	return data, nil
}

// Verify reads all of the day's file.
func (d *Day) Verify(dir disk.Dir) error {
	f, err := openFile(dir, d)
	if err != nil {
		return err
	}
	defer f.Close()
	var buffer []byte
	for p := range f.places {
		buffer, err = f.read(p, buffer)
		if err != nil {
			return err
		}
	}
	return nil
}
