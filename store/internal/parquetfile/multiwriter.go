package parquetfile

import (
	"fmt"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/merge"
)

// MultiWriter writes several files at once, and names them only when all are whole.
// Its rows come either all through Write, or all through Parts.
type MultiWriter struct {
	dir disk.Dir
	// prefix begins the files' temporary names.
	prefix string
	whole  *Part

	// mutex guards the rest.
	mutex
	files  []*output
	byInfo map[Info]*output
	split  bool
}

// Part takes the rows of a range of nodes. Each Part may be written by a goroutine of its own.
type Part struct {
	files   *MultiWriter
	number  int
	writers []*writer
	byInfo  map[Info]*writer
}

// NewMultiWriter returns a MultiWriter, which its caller must Abort unless Commit succeeds.
func NewMultiWriter(dir disk.Dir, prefix string) *MultiWriter {
	s := &MultiWriter{dir: dir, prefix: prefix, mutex: make(mutex, 1), byInfo: map[Info]*output{}}
	s.whole = &Part{files: s, byInfo: map[Info]*writer{}}
	return s
}

// Parts returns n, for ranges of nodes in order. It comes before any rows, and each must Finish before Commit.
func (s *MultiWriter) Parts(n int) (parts []*Part) {
	s.split = n > 1
	for number := range n {
		parts = append(parts, &Part{files: s, number: number, byInfo: map[Info]*writer{}})
	}
	return parts
}

// Write is that of a Part for all nodes.
func (s *MultiWriter) Write(info Info, rows *metric.Series) error { return s.whole.Write(info, rows) }

// WriteBatch is that of a Part for all nodes.
func (s *MultiWriter) WriteBatch(info Info, b merge.Batch) error { return s.whole.WriteBatch(info, b) }

// Write adds rows to the file with the given info, whose From is to be any one
// time of their day. The first rows decide the file's columns.
func (p *Part) Write(info Info, rows *metric.Series) error {
	return p.WriteBatch(info, merge.Batch{Rows: rows})
}

// WriteBatch is Write for several series.
func (p *Part) WriteBatch(info Info, b merge.Batch) error {
	w := p.byInfo[info]
	if w == nil {
		file, err := p.files.file(info, b.Rows.Schema)
		if err != nil {
			return err
		}
		w = &writer{output: file, part: p.number}
		p.byInfo[info], p.writers = w, append(p.writers, w)
	}
	return w.write(b)
}

// Finish writes out the rows that are in memory, and frees it.
func (p *Part) Finish() error {
	for _, w := range p.writers {
		if err := w.finish(); err != nil {
			return err
		}
	}
	p.writers, p.byInfo = nil, nil
	return nil
}

func (s *MultiWriter) file(info Info, schema *metric.Schema) (*output, error) {
	defer s.lock()()
	if file := s.byInfo[info]; file != nil {
		return file, nil
	}
	file, err := create(s.dir, fmt.Sprint(s.prefix, len(s.files)), info, schema)
	if err != nil {
		return nil, err
	}
	file.indexed = s.split // some programs take a file's first row group to show whether the others have indexes
	s.byInfo[info], s.files = file, append(s.files, file)
	return file, nil
}

// Commit makes the files durable and names them, those of raw rows last.
func (s *MultiWriter) Commit() (files []Info, err error) {
	if err := s.whole.Finish(); err != nil {
		return nil, err
	}
	for _, file := range s.files {
		if err := file.close(); err != nil {
			return nil, err
		}
	}
	for _, rollUps := range []bool{true, false} {
		for _, file := range s.files {
			if file.isRollUp != rollUps {
				continue
			}
			if err := s.dir.Rename(file.name, file.info.Name()); err != nil {
				return nil, err
			}
			files = append(files, file.info)
		}
	}
	s.files = nil
	return files, nil
}

// Abort removes what has not been placed: on a full disk, the journal needs the room more.
func (s *MultiWriter) Abort() {
	for _, file := range s.files {
		_ = file.file.Close()
		_ = s.dir.Remove(file.name) // the next attempt overwrites it
	}
}
