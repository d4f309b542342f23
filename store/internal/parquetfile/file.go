package parquetfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"strobe/internal/disk"
	"strobe/metric"
)

var errCutShort = errors.New("the file is cut short or damaged")

// Error is a failure to read one file.
type Error struct {
	Info Info
	path string
	err  error
}

func (e *Error) Error() string { return e.path + ": " + e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// file is an open file whose footer has been checked.
type file struct {
	disk.File
	size int64
	footer
}

func open(dir disk.Dir, info Info) (*file, error) {
	input, err := dir.Open(info.Name())
	if errors.Is(err, fs.ErrNotExist) {
		input, err = dir.Open(info.RetiredName())
	}
	if err != nil {
		return nil, err
	}
	f := &file{File: input}
	if err := f.readFooter(info); err != nil {
		return nil, errors.Join(err, input.Close())
	}
	return f, nil
}

// Schema returns the columns that a file has.
func Schema(dir disk.Dir, info Info) (*metric.Schema, error) {
	f, err := open(dir, info)
	if err != nil {
		return nil, &Error{info, dir.Path(info.Name()), err}
	}
	defer f.Close()
	schema := &metric.Schema{Set: info.Set, Metrics: f.schema.Metrics}
	if described := f.metadata[schemaKey]; len(described) > 0 {
		if err := json.Unmarshal(described, schema); err != nil {
			return nil, &Error{info, dir.Path(info.Name()), fmt.Errorf("metadata %s: %w", schemaKey, err)}
		}
	}
	return schema, nil
}

func (f *file) read(buffer []byte, offset, length int64) ([]byte, error) {
	if offset < 0 || length < 0 || offset > f.size-length {
		return nil, errCutShort
	}
	buffer = slices.Grow(buffer[:0], int(length))[:length]
	if n, err := f.ReadAt(buffer, offset); n < len(buffer) {
		return nil, err
	}
	return buffer, nil
}

// readIndex returns the n-th of a column's indexes, once it has been checked.
func (f *file) readIndex(c *chunkInfo, n int, at extent) ([]byte, error) {
	if len(c.checksums) < (n+1)*checksumBytes {
		return nil, errChecksum
	}
	data, err := f.read(nil, at.offset, at.length)
	if err == nil && checksum(data) != string(c.checksums[n*checksumBytes:][:checksumBytes]) {
		err = errChecksum
	}
	return data, err
}

func (f *file) readFooter(info Info) (err error) {
	f.size, err = f.Size()
	if err != nil {
		return err
	}
	trailer, err := f.read(nil, f.size-8, 8)
	if err != nil {
		return err
	} else if string(trailer[4:]) != magic {
		return errCutShort
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	footer, err := f.read(nil, f.size-8-length-checksumBytes, checksumBytes+length)
	if err != nil {
		return err
	}
	err = errChecksum
	if checksum(footer[checksumBytes:]) == string(footer[:checksumBytes]) {
		f.footer, err = parseFooter(footer[checksumBytes:])
	}
	if err != nil {
		return fmt.Errorf("the footer is damaged, or another program wrote it: %w", err)
	}
	if string(f.metadata[formatKey]) != formatVersion {
		return fmt.Errorf("the file has format %q, and this version of Strobe reads %s", f.metadata[formatKey], formatVersion)
	}
	if err := checkPlace(f.metadata, info); err != nil {
		return err
	}
	for _, group := range f.groups {
		if len(group.starts) != keyColumns+len(f.schema.Metrics) || len(group.keys[timeColumn].least) != 8 {
			return errors.New("the columns do not match the file's metadata")
		}
	}
	return nil
}

// checkPlace notices a file that was copied from another set or roll-up, where files have the same names.
func checkPlace(metadata map[string][]byte, info Info) error {
	described, set := metadata[schemaKey], string(metadata[setKey])
	switch {
	case info.Window == 0 && !bytes.HasPrefix(described, []byte(`{"set":"`+info.Set+`"`)), set != "" && set != info.Set:
		return errors.New("the file belongs to another set")
	case info.Window > 0 && (len(described) > 0 || string(metadata[intervalKey]) != strconv.FormatInt(info.Window.Microseconds(), 10)):
		return errors.New("the file does not belong to this roll-up")
	}
	return nil
}

// locations returns where a column's pages are.
func (f *file) locations(c *chunkInfo) ([]location, error) {
	if c.offsetIndex.length == 0 {
		return []location{{extent: extent{c.pagesAt, c.size - c.dictionary().length}}}, nil
	}
	data, err := f.readIndex(c, 0, c.offsetIndex)
	if err != nil {
		return nil, err
	}
	return parseOffsetIndex(data)
}

// pageBounds returns the statistics of a key column's pages.
func (f *file) pageBounds(c *chunkInfo, pages int) ([]bounds, error) {
	if pages == 1 {
		return []bounds{c.bounds}, nil
	}
	data, err := f.readIndex(c, 1, c.columnIndex)
	if err != nil {
		return nil, err
	}
	return parseColumnIndex(data, pages)
}

// dictionary returns where that page is, with a length of 0 if there is none.
func (c *chunkInfo) dictionary() extent {
	if c.dictionaryAt == 0 {
		return extent{}
	}
	return extent{c.dictionaryAt, c.pagesAt - c.dictionaryAt}
}

// NodeQuantiles returns up to parts-1 names, in order, that split a file into ranges of nodes with about as many rows.
func NodeQuantiles(dir disk.Dir, info Info, parts int) (names []string, err error) {
	defer func() {
		if err != nil {
			err = &Error{info, dir.Path(info.Name()), err}
		}
	}()
	f, err := open(dir, info)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var firsts []string
	for _, group := range f.groups {
		nodes, err := f.chunkOf(&group, nodeColumn)
		if err != nil {
			return nil, err
		}
		pages, err := f.locations(&nodes)
		if err != nil {
			return nil, err
		}
		all, err := f.pageBounds(&nodes, len(pages))
		if err != nil {
			return nil, err
		}
		for _, page := range all {
			firsts = append(firsts, string(page.least))
		}
	}
	slices.Sort(firsts)
	for i := 1; i < parts && len(firsts) > 0; i++ {
		names = append(names, firsts[i*len(firsts)/parts])
	}
	return slices.Compact(names), nil
}
