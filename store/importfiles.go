package store

import (
	"context"
	"errors"
	"io"
	"os"
)

// ImportFiles names what an import reads.
type ImportFiles struct {
	// Files are read in order, and may be compressed with gzip. "-" is Stdin.
	Files []string
	Stdin io.Reader
	// Progress, if set, is told often how far the import has come.
	Progress func(ImportProgress)
}

// ImportProgress is how far one stage of an import has come.
type ImportProgress struct {
	// Stage is "reading", "sorting", "comparing", "writing" or "storing".
	Stage string
	// Done and Total are in bytes while reading, and otherwise in rows or jobs. Total is 0 if unknown.
	Done, Total int64
}

// ImportResult counts the rows of an import, or its runs of jobs.
type ImportResult struct {
	Added int
	// Repeated ones were in the store, or earlier in the files, with the same values.
	Repeated int
	// RolledUp rows lie in periods of which the store has only roll-ups left, and were not added.
	RolledUp int
	// Expiring rows were added, but are older than the store keeps raw rows.
	Expiring int
	// NotStarted jobs had not run, and were not added.
	NotStarted int
	// Sets are those that the files had rows of.
	Sets []string
}

func (f *ImportFiles) report(stage string, done, total int) {
	if f.Progress != nil {
		f.Progress(ImportProgress{stage, int64(done), int64(total)})
	}
}

// each gives read every file, with the name that messages call it by.
func (f *ImportFiles) each(ctx context.Context, read func(name string, input io.Reader) error) error {
	var done, total int
	sized := true
	for _, name := range f.Files {
		info, err := os.Stat(name)
		switch {
		case name != "-" && err != nil:
			return err // before the other files have taken their time
		case name == "-" || !info.Mode().IsRegular():
			sized = false
		default:
			total += int(info.Size())
		}
	}
	if !sized {
		total = 0
	}
	counted := func(input io.Reader) io.Reader {
		return readerFunc(func(p []byte) (int, error) {
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			n, err := input.Read(p)
			done += n
			f.report("reading", done, total)
			return n, err
		})
	}
	for _, name := range f.Files {
		if name == "-" {
			if err := read("standard input", counted(f.Stdin)); err != nil {
				return err
			}
			continue
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(read(name, counted(file)), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
