// Package jobindex keeps closed spans, and joins spans into runs of jobs.
package jobindex

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// Sizes maps each file of the index to its committed length. The manifest
// holds it, so bytes beyond are ignored by readers, and overwritten by the
// next attempt.
type Sizes map[string]int64

// Changes is what some of the journal adds to the index, in the order of arrival.
type Changes struct {
	Spans      []metric.Span
	Accounting []metric.Accounting
	Scored     []metric.Scored
}

// Add takes in a segment, of whose spans only the given ones count.
func (c *Changes) Add(segment *journal.Segment, spans []metric.Span) {
	c.Spans = append(c.Spans, spans...)
	c.Accounting = append(c.Accounting, segment.Accounting...)
	c.Scored = append(c.Scored, segment.Scored...)
}

// Append writes spans, each to the file of the day on which it began, and
// updates sizes.
func Append(dir disk.Dir, sizes Sizes, changes Changes) error {
	byFile := map[string][]byte{}
	for _, span := range changes.Spans {
		line, err := json.Marshal(span)
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(journal.DayOf(span.From).Directory(), "date=") + ".jsonl"
		byFile[name] = append(append(byFile[name], line...), '\n')
	}
	for name, lines := range byFile {
		file, err := dir.Create(path.Join("jobs", name))
		if err != nil {
			return err
		}
		_, err = file.WriteAt(lines, sizes[name])
		sizes[name] += int64(len(lines))
		if err = errors.Join(err, file.Truncate(sizes[name]), file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Read returns the spans of one job ID, or of all if id is empty.
func Read(dir disk.Dir, sizes Sizes, id string) ([]metric.Span, error) {
	quoted, err := json.Marshal(id)
	if err != nil {
		return nil, err
	}
	var spans []metric.Span
	for name, size := range sizes {
		name = path.Join("jobs", path.Base(name))
		data, err := disk.ReadFile(dir, name)
		if err != nil {
			return nil, err
		}
		if int64(len(data)) < size || size < 0 {
			return nil, fmt.Errorf("%s has %d bytes, and should have %d", dir.Path(name), len(data), size)
		}
		for line := range bytes.Lines(data[:size]) {
			if id != "" && !bytes.Contains(line, quoted) {
				continue // far cheaper than parsing it
			}
			var span metric.Span
			if err := json.Unmarshal(line, &span); err != nil {
				return nil, fmt.Errorf("%s is damaged: %w", dir.Path(name), err)
			}
			if id == "" || span.Job == id {
				spans = append(spans, span)
			}
		}
	}
	return spans, nil
}
