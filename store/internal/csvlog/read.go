package csvlog

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// Length returns how many of a file's bytes the checkpoint accounts for, or -1
// for all of a file that will not be written again.
func (c Checkpoint) Length(name string) int64 {
	for _, f := range c.Files {
		if f.Name == name {
			return f.Size
		}
	}
	for _, r := range c.Restarts {
		if r.Name == name {
			return 0
		}
	}
	var segment uint64
	_, rest, _ := strings.Cut(path.Base(name), ".s")
	if _, err := fmt.Sscanf(rest, "%d-", &segment); err == nil && segment > c.Through {
		return 0
	}
	return -1
}

// Verify calls checked with the result for each file, until that returns an
// error. CSV has no checksums, so only the form of the rows can be checked.
func Verify(dir disk.Dir, checked func(error) error) error {
	saved, err := ReadCheckpoint(dir)
	if err != nil {
		return err
	}
	return EachFile(dir, func(name string, _ metric.Time) error {
		if err := verifyFile(dir, name, saved.Length(name)); err != nil {
			return checked(fmt.Errorf("%s: %w", dir.Path(name), err))
		}
		return checked(nil)
	})
}

func verifyFile(dir disk.Dir, name string, length int64) error {
	if length == 0 {
		return nil
	}
	input, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer input.Close()
	if length < 0 {
		length, err = input.Size()
		if err != nil {
			return err
		}
	}
	var last [1]byte
	if n, _ := input.ReadAt(last[:], max(0, length-1)); n == 0 || last[0] != '\n' {
		return errors.New("the file is cut short")
	}
	rows := csv.NewReader(io.NewSectionReader(input, 0, length))
	rows.ReuseRecord = true
	header, err := rows.Read()
	if keys := metric.KeyColumns(); err == nil && !slices.Equal(header[:min(len(header), len(keys))], keys) {
		return errors.New("the header is damaged")
	}
	for err == nil {
		var fields []string
		fields, err = rows.Read()
		if err == nil {
			if err := new(metric.Time).UnmarshalText([]byte(fields[0])); err != nil {
				line, _ := rows.FieldPos(0)
				return fmt.Errorf("line %d: %w", line, err)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// EachFile calls visit with each of the store's CSV files, and a time by which
// its rows have ended. It passes over files that Strobe did not name.
func EachFile(dir disk.Dir, visit func(name string, end metric.Time) error) error {
	saved, err := ReadCheckpoint(dir)
	if err != nil {
		return err
	}
	type entry struct {
		name  string
		start metric.Time
	}
	var files []entry
	err = disk.Walk(dir, "csv", func(name string, _ int64) error {
		day, isDay := journal.ParseDirectory(path.Base(path.Dir(name)))
		clock, _, _ := strings.Cut(path.Base(name), ".s")
		if start, err := time.Parse("150405", clock); err == nil && isDay && strings.HasSuffix(name, suffix) {
			files = append(files, entry{name, day.Start() + metric.Time(start.Hour()*3600+start.Minute()*60+start.Second())*1e6})
		}
		return nil
	})
	for i := 0; i < len(files) && err == nil; i++ {
		// The period may have been longer when the file was written.
		f := files[i]
		end := (journal.DayOf(f.start) + 1).Start()
		for _, next := range files[i+1:] {
			if path.Dir(next.name) != path.Dir(f.name) {
				break
			} else if next.start > f.start {
				end = min(end, max(next.start, f.start.Add(saved.Roll)))
				break
			}
		}
		err = visit(f.name, end)
	}
	return err
}
