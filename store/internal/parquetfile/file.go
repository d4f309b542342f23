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
	"sync"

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
	// ending has the footer's bytes.
	ending []byte
}

// spareFiles hold memory and no state. The scores of one job open a hundred files, for a page or two of each.
var spareFiles = sync.Pool{New: func() any { return new(file) }}

func open(dir disk.Dir, info Info) (*file, error) {
	input, err := dir.Open(info.Name())
	if errors.Is(err, fs.ErrNotExist) {
		input, err = dir.Open(info.RetiredName())
	}
	if err != nil {
		return nil, err
	}
	f := spareFiles.Get().(*file)
	f.File = input
	if err := f.readFooter(info); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close must be called once, and ends the life of all that refers to the footer.
func (f *file) Close() error {
	err := f.File.Close()
	f.File = nil
	spareFiles.Put(f)
	return err
}

// Schema returns the columns that a file has.
func Schema(dir disk.Dir, info Info) (*metric.Schema, error) {
	f, err := open(dir, info)
	if err != nil {
		return nil, &Error{info, dir.Path(info.Name()), err}
	}
	defer f.Close()
	schema := &metric.Schema{Set: info.Set, Metrics: make([]metric.Metric, len(f.metrics))}
	for i, m := range f.metrics {
		schema.Metrics[i] = metric.Metric{Name: string(m.name), Type: m.typ}
	}
	if described := f.metadata[schemaKey]; len(described) > 0 {
		if err := json.Unmarshal(described, schema); err != nil {
			return nil, &Error{info, dir.Path(info.Name()), fmt.Errorf("metadata %s: %w", schemaKey, err)}
		}
	}
	return schema, nil
}

func (f *file) has(at extent) bool {
	return at.offset >= 0 && at.length >= 0 && at.offset <= f.size-at.length
}

func (f *file) read(buffer []byte, offset, length int64) ([]byte, error) {
	if !f.has(extent{offset, length}) {
		return nil, errCutShort
	}
	buffer = slices.Grow(buffer[:0], int(length))[:length]
	if n, err := f.ReadAt(buffer, offset); n < len(buffer) {
		return nil, err
	}
	return buffer, nil
}

// readIndex returns the n-th of a column's indexes, once it has been checked.
func (f *file) readIndex(c *chunkInfo, n int, at extent, memory *indexMemory) ([]byte, error) {
	if len(c.checksums) < (n+1)*checksumBytes {
		return nil, errChecksum
	}
	if !f.has(at) {
		return nil, errCutShort
	}
	data, err := f.read(memory.bytes.take(int(at.length)), at.offset, at.length)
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
	trailer, err := f.read(f.ending, f.size-8, 8)
	if err != nil {
		return err
	} else if string(trailer[4:]) != magic {
		return errCutShort
	}
	length := int64(binary.LittleEndian.Uint32(trailer))
	f.ending, err = f.read(f.ending, f.size-8-length-checksumBytes, checksumBytes+length)
	if err != nil {
		return err
	}
	err = errChecksum
	if checksum(f.ending[checksumBytes:]) == string(f.ending[:checksumBytes]) {
		err = f.parse(f.ending[checksumBytes:])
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
		if len(group.starts) != keyColumns+len(f.metrics) || len(group.keys[timeColumn].least) != 8 {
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
func (f *file) locations(c *chunkInfo, memory *indexMemory) ([]location, error) {
	if c.offsetIndex.length == 0 {
		only := memory.locations.take(1)
		only[0].extent = extent{c.pagesAt, c.size - c.dictionary().length}
		return only, nil
	}
	data, err := f.readIndex(c, 0, c.offsetIndex, memory)
	if err != nil {
		return nil, err
	}
	return parseOffsetIndex(data, &memory.locations)
}

// pageBounds returns the statistics of a key column's pages.
func (f *file) pageBounds(c *chunkInfo, pages int, memory *indexMemory) ([]bounds, error) {
	if pages == 1 {
		return []bounds{c.bounds}, nil
	}
	data, err := f.readIndex(c, 1, c.columnIndex, memory)
	if err != nil {
		return nil, err
	}
	return parseColumnIndex(data, pages, &memory.bounds)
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
	var memory indexMemory
	for _, group := range f.groups {
		nodes, err := f.chunkOf(&group, nodeColumn)
		if err != nil {
			return nil, err
		}
		pages, err := f.locations(&nodes, &memory)
		if err != nil {
			return nil, err
		}
		all, err := f.pageBounds(&nodes, len(pages), &memory)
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
