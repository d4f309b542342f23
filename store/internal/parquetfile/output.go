package parquetfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"strobe/internal/disk"
	"strobe/metric"
)

// output is a file that is being written. The writers of its parts add row groups as they fill, and the
// footer lists them in the order of the parts.
type output struct {
	name                   string
	schema                 *metric.Schema
	columns                []metric.Metric
	codec                  format.CompressionCodec
	isRollUp, triesMethods bool
	blockRows, groupBytes  int

	// mutex guards the rest.
	mutex
	info    Info
	file    disk.File
	out     *bufio.Writer
	size    int64
	written []writtenGroup
	indexed bool
}

// mutex is a lock that may be held while the disk is waited for. Simulated time passes only if that is done on a channel.
type mutex chan struct{}

func (m mutex) lock() (unlock func()) {
	m <- struct{}{}
	return func() { <-m }
}

// create starts a file under a temporary name, and learns its times as it goes. A file of
// level 0 gets Snappy, which takes a fraction of zstd's time: it is read once, and replaced within minutes.
func create(dir disk.Dir, name string, info Info, schema *metric.Schema) (*output, error) {
	file, err := dir.Create(name)
	if err != nil {
		return nil, err
	}
	info.From, info.To = metric.MaxTime, 0
	w := &output{
		name: name, schema: schema, columns: columnsOf(schema), codec: format.Zstd, isRollUp: info.Window > 0, blockRows: info.blockRows(len(schema.Metrics)), groupBytes: info.groupBytes(),
		mutex: make(mutex, 1), info: info, file: file, out: bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 64<<10),
	}
	if info.Level == 0 {
		w.codec = format.Snappy
	}
	// Roll-ups of level 1 are merged within hours, and have too few pages to repay a trial.
	w.triesMethods = info.Level > 1 || info.Level == 1 && !w.isRollUp
	w.put([]byte(magic))
	return w, nil
}

// put leaves its error in w.out.
func (w *output) put(data []byte) {
	_, _ = w.out.Write(data)
	w.size += int64(len(data))
}

// close makes the file durable. Its writers must have finished.
func (w *output) close() error {
	slices.SortStableFunc(w.written, func(a, b writtenGroup) int { return a.part - b.part })
	w.putIndexes()
	footer, err := w.footer()
	if err != nil {
		return err
	}
	w.put([]byte(checksum(footer)))
	w.put(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	if err := errors.Join(w.out.Flush(), w.file.Truncate(w.size), w.file.Sync()); err != nil {
		return err
	}
	return w.file.Close()
}

// putIndexes writes them in the order of the footer, which other programs count on.
func (w *output) putIndexes() {
	for _, group := range w.written {
		for i := range group.chunks {
			group.chunks[i].columnIndex.offset += w.size
		}
		w.put(group.columnIndexes)
	}
	for _, group := range w.written {
		for i := range group.chunks {
			group.chunks[i].offsetIndex.offset += w.size
		}
		w.put(group.offsetIndexes)
	}
}
