// Package rowcodec encodes a stream of tables as differences from the one
// before. The wire and the journal both use it; docs/contributing/formats.md has the bytes.
//
// The only state is the previous table. So a decoder can be brought up to date
// anywhere in a stream by that one table, encoded afresh.
package rowcodec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"strobe/metric"
)

// maxOffset keeps a tick plus its offset far from overflow.
const maxOffset = metric.Offset(metric.MaxTime)

// What follows a row's first byte.
const (
	hasJob = 1 << iota
	hasKnown
	hasChanges
)

// The low two bits of a number's varint. Kernels count time in 10 ms and
// memory in KiB, so these scales keep most steps to one byte.
const (
	stepsOf1 = iota
	stepsOf10
	stepsOf1024
	verbatim
)

// state is the previous table. Its nulls have zero bits and empty texts.
type state struct {
	last    metric.Table
	hasText bool
	// checked lists the columns in which not every bit pattern is a value.
	checked []int
	// checkedJob is an ID that is known to be valid.
	checkedJob string
}

func newState(schema *metric.Schema, interval time.Duration) state {
	s := state{last: metric.Table{Schema: schema, Interval: interval}}
	for i := range schema.Metrics {
		if m := &schema.Metrics[i]; m.Type == metric.Text || m.Type == metric.Float {
			s.checked = append(s.checked, i)
			s.hasText = s.hasText || m.Type == metric.Text
		}
	}
	return s
}

// blank makes row an instance's first, all null, and reuses its memory.
func (s *state) blank(row metric.Row, instance string) metric.Row {
	row.Instance, row.Job = instance, ""
	row.Reset(len(s.last.Schema.Metrics))
	clear(row.Bits)
	if s.hasText {
		row.Texts = slices.Grow(row.Texts, row.Len())[:row.Len()]
		clear(row.Texts)
	}
	return row
}

func (s *state) maxRows() int { return metric.RowLimit(len(s.last.Schema.Metrics)) }

// check holds both ends to the same rules, so that what one encodes, the other
// accepts. Instance names are checked apart, and only when they change.
func (s *state) check(t *metric.Table) error {
	if !t.Time.Valid() || t.Offset != metric.NoOffset && (t.Offset < -maxOffset || t.Offset > maxOffset) {
		return fmt.Errorf("time %d µs with offset %d µs is out of range", t.Time, t.Offset)
	}
	if len(t.Rows) > s.maxRows() {
		return fmt.Errorf("%d rows, and the limit for this many columns is %d", len(t.Rows), s.maxRows())
	}
	metrics, textBytes := s.last.Schema.Metrics, 0
	for i := range t.Rows {
		row := &t.Rows[i]
		if len(row.Bits) != len(metrics) || len(row.Known) != len(metrics) {
			return fmt.Errorf("%d values for %d metrics", len(row.Bits), len(metrics))
		}
		if row.Job != "" && row.Job != s.checkedJob {
			if err := metric.CheckJobID(row.Job); err != nil {
				return err
			}
			s.checkedJob = row.Job
		}
		textBytes += len(row.Instance) + len(row.Job)
		for _, column := range s.checked {
			switch {
			case !row.Known[column]:
			case metrics[column].Type == metric.Float:
				if x := math.Float64frombits(row.Bits[column]); math.IsNaN(x) || math.IsInf(x, 0) {
					return fmt.Errorf("%s is not a finite number", metrics[column].Name)
				}
			case column >= len(row.Texts) || row.Texts[column] == "" || !isClean(row.Texts[column]):
				return fmt.Errorf("%s is not 1 to %d bytes of UTF-8", metrics[column].Name, metric.MaxTextBytes)
			default:
				textBytes += len(row.Texts[column])
			}
		}
	}
	// With the other limits on a table, this bounds the size of its encoding.
	if textBytes > metric.MaxTableText {
		return errors.New("more than 2 MiB of names and text")
	}
	return nil
}

func isClean(text string) bool { return metric.CleanText(text) == text }

func checkInstances(rows []metric.Row) error {
	// A few names are compared sooner than a map is made.
	const few = 48
	var seen map[string]bool
	if len(rows) > few {
		seen = make(map[string]bool, len(rows))
	}
	for i := range rows {
		name := rows[i].Instance
		if !isClean(name) {
			return fmt.Errorf("instance %.80q is not UTF-8 of at most %d bytes", name, metric.MaxTextBytes)
		}
		repeated := seen[name]
		if seen != nil {
			seen[name] = true
		}
		for before := 0; seen == nil && before < i; before++ {
			repeated = repeated || rows[before].Instance == name
		}
		if repeated {
			return fmt.Errorf("two rows for instance %.80q", name)
		}
	}
	return nil
}

func bitmapBytes(bits int) int { return (bits + 7) / 8 }
