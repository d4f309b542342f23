package parquetfile

import (
	"fmt"

	"strobe/internal/disk"
	"strobe/metric"
)

// MultiWriter writes several files at once, and names them only when all are whole.
type MultiWriter struct {
	// Thorough compresses even the files that would usually be merged soon.
	Thorough bool

	dir disk.Dir
	// prefix begins the files' temporary names.
	prefix  string
	writers []*writer
	byInfo  map[Info]*writer
}

// NewMultiWriter returns a MultiWriter, which its caller must Abort unless Commit succeeds.
func NewMultiWriter(dir disk.Dir, prefix string) *MultiWriter {
	return &MultiWriter{dir: dir, prefix: prefix, byInfo: map[Info]*writer{}}
}

// Write adds rows to the file with the given info, whose From is to be any one
// time of their day. The first rows decide the file's columns.
func (s *MultiWriter) Write(info Info, rows *metric.Series) (err error) {
	w := s.byInfo[info]
	if w == nil {
		if w, err = create(s.dir, fmt.Sprint(s.prefix, len(s.writers)), info, rows.Schema); err != nil {
			return err
		}
		w.thorough = s.Thorough
		s.byInfo[info], s.writers = w, append(s.writers, w)
	}
	return w.write(rows)
}

// Commit makes the files durable and names them, those of raw rows last.
func (s *MultiWriter) Commit() (files []Info, err error) {
	for _, w := range s.writers {
		if err := w.close(); err != nil {
			return nil, err
		}
	}
	for _, raw := range []bool{false, true} {
		for _, w := range s.writers {
			if (w.info.Window == 0) != raw {
				continue
			}
			if err := s.dir.Rename(w.name, w.info.Name()); err != nil {
				return nil, err
			}
			files = append(files, w.info)
		}
	}
	s.writers = nil
	return files, nil
}

// Abort removes what has not been placed: on a full disk, the journal needs the room more.
func (s *MultiWriter) Abort() {
	for _, w := range s.writers {
		_ = w.file.Close()
		_ = s.dir.Remove(w.name) // the next attempt overwrites it
	}
}
