package rowcodec

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"strobe/metric"
)

// Encoder encodes tables of one schema and interval. It allocates only when
// the instances change.
type Encoder struct {
	// chain and step are the Origin of the previous table, if it had one. Its rows
	// are then not kept, since the next is likely to come with its bytes too.
	chain *byte
	step  uint64
	state
}

// NewEncoder returns an Encoder for a valid schema.
func NewEncoder(schema *metric.Schema, interval time.Duration) *Encoder {
	return &Encoder{state: newState(schema, interval)}
}

// Append appends the encoding of t. After an error, dst and the Encoder are as
// they were.
func (e *Encoder) Append(dst []byte, t *metric.Table) ([]byte, error) {
	if e.chain != nil && t.Origin.Chain == e.chain && t.Origin.Step == e.step+1 {
		e.step, e.last.Time = t.Origin.Step, t.Time
		return append(dst, t.Origin.Bytes...), nil
	}
	if t.Origin.Chain != nil {
		return e.joinChain(dst, t), nil
	}
	sameInstances := e.chain == nil && e.hasInstancesOf(t)
	err := e.check(t)
	if err == nil && !sameInstances {
		err = checkInstances(t.Rows)
	}
	if err != nil {
		return dst, fmt.Errorf("set %s: %w", e.last.Schema.Set, err)
	}

	dst, e.chain = e.appendTime(dst, t), nil
	if sameInstances {
		dst = append(dst, 0)
	} else {
		dst = e.appendInstances(dst, t.Rows)
	}
	for i := range t.Rows {
		dst = e.appendRow(dst, &t.Rows[i], &e.last.Rows[i])
	}
	return dst, nil
}

func (e *Encoder) appendTime(dst []byte, t *metric.Table) []byte {
	dst = binary.AppendVarint(dst, int64(t.Time-e.last.Time.Add(e.last.Interval)))
	e.last.Time = t.Time
	if t.Offset == metric.NoOffset {
		return append(dst, 0)
	}
	return binary.AppendUvarint(dst, zigzag(int64(t.Offset))+1)
}

// blanks holds buffers and no state.
var blanks = sync.Pool{New: func() any { return new(metric.Row) }}

// joinChain encodes a table, which its Decoder has checked, as if all of its instances were new.
func (e *Encoder) joinChain(dst []byte, t *metric.Table) []byte {
	e.chain, e.step, e.last.Rows = t.Origin.Chain, t.Origin.Step, nil
	dst = binary.AppendUvarint(e.appendTime(dst, t), uint64(len(t.Rows))+1)
	for i := range t.Rows {
		dst = AppendBytes(append(dst, 0), t.Rows[i].Instance)
	}
	last := blanks.Get().(*metric.Row)
	defer blanks.Put(last)
	for i := range t.Rows {
		*last = e.blank(*last, "")
		dst = e.appendRow(dst, &t.Rows[i], last)
	}
	return dst
}

func (e *Encoder) hasInstancesOf(t *metric.Table) bool {
	if len(t.Rows) != len(e.last.Rows) {
		return false
	}
	for i := range t.Rows {
		if t.Rows[i].Instance != e.last.Rows[i].Instance {
			return false
		}
	}
	return true
}

func (e *Encoder) appendInstances(dst []byte, rows []metric.Row) []byte {
	previous := make(map[string]int, len(e.last.Rows))
	for i := range e.last.Rows {
		previous[e.last.Rows[i].Instance] = i + 1
	}
	next := make([]metric.Row, len(rows))
	dst = binary.AppendUvarint(dst, uint64(len(rows))+1)
	for i := range rows {
		name := rows[i].Instance
		dst = binary.AppendUvarint(dst, uint64(previous[name]))
		if at := previous[name]; at > 0 {
			next[i] = e.last.Rows[at-1]
		} else {
			dst, next[i] = AppendBytes(dst, name), e.blank(metric.Row{}, name)
		}
	}
	e.last.Rows = next
	return dst
}

func (e *Encoder) appendRow(dst []byte, row, last *metric.Row) []byte {
	flagsAt := len(dst)
	dst = append(dst, 0)
	if row.Job != last.Job {
		dst[flagsAt] |= hasJob
		dst, last.Job = AppendBytes(dst, row.Job), row.Job
	}
	if !slices.Equal(row.Known, last.Known) {
		dst[flagsAt] |= hasKnown
		bitmapAt := len(dst)
		dst = appendZeros(dst, bitmapBytes(row.Len()))
		for i, known := range row.Known {
			setKnown(last, i, known)
			if known {
				dst[bitmapAt+i/8] |= 1 << (i % 8)
			}
		}
	}

	bitmapAt := len(dst)
	dst = appendZeros(dst, bitmapBytes(row.Len()))
	valuesAt := len(dst)
	for i := e.nextChange(row, last, 0); i < row.Len(); i = e.nextChange(row, last, i+1) {
		switch {
		case !row.Known[i]:
			continue
		case e.hasText && e.last.Schema.Metrics[i].Type == metric.Text:
			if row.Texts[i] == last.Texts[i] {
				continue
			}
			dst, last.Texts[i] = AppendBytes(dst, row.Texts[i]), row.Texts[i]
		case row.Bits[i] == last.Bits[i]:
			continue
		default:
			dst, last.Bits[i] = appendNumber(dst, last.Bits[i], row.Bits[i]), row.Bits[i]
		}
		dst[bitmapAt+i/8] |= 1 << (i % 8)
	}
	if len(dst) == valuesAt {
		return dst[:bitmapAt]
	}
	dst[flagsAt] |= hasChanges
	return dst
}

// nextChange skips the columns, from i on, that have certainly not changed. Most have not.
func (e *Encoder) nextChange(row, last *metric.Row, i int) int {
	if e.hasText {
		return i
	}
	current, previous := row.Bits, last.Bits[:len(row.Bits)]
	for i < len(current) && current[i] == previous[i] {
		i++
	}
	return i
}

func appendZeros(dst []byte, n int) []byte {
	dst = slices.Grow(dst, n)[:len(dst)+n]
	clear(dst[len(dst)-n:])
	return dst
}

func setKnown(row *metric.Row, i int, known bool) {
	row.Known[i] = known
	if !known {
		row.Bits[i] = 0
		if len(row.Texts) > 0 {
			row.Texts[i] = ""
		}
	}
}

func appendNumber(dst []byte, previous, current uint64) []byte {
	steps, scale := int64(current-previous), uint64(stepsOf1)
	switch {
	case steps%1024 == 0:
		steps, scale = steps/1024, stepsOf1024
	case steps%10 == 0:
		steps, scale = steps/10, stepsOf10
	}
	if z := zigzag(steps); z < 1<<54 {
		return binary.AppendUvarint(dst, z<<2|scale)
	}
	return binary.LittleEndian.AppendUint64(append(dst, verbatim), current)
}
