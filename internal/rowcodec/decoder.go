package rowcodec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"strobe/metric"
)

// Decoder decodes what an Encoder with the same schema and interval wrote.
type Decoder struct{ state }

// NewDecoder returns a Decoder for a valid schema.
func NewDecoder(schema *metric.Schema, interval time.Duration) *Decoder {
	return &Decoder{newState(schema, interval)}
}

// Last returns the table decoded last. It belongs to the Decoder.
func (d *Decoder) Last() *metric.Table { return &d.last }

// Decode reads one table, which is good until the next call and must not be
// changed. After an error the Decoder is useless.
func (d *Decoder) Decode(r *Reader) (*metric.Table, error) {
	t := &d.last
	t.Time = t.Time.Add(t.Interval) + metric.Time(r.Varint())
	t.Offset = metric.NoOffset
	if offset := r.Uvarint(); offset > 0 {
		t.Offset = metric.Offset(unzigzag(offset - 1))
	}
	if rows := r.Count("the number of rows", min(d.maxRows(), r.Len())+1); rows > 0 {
		d.decodeInstances(r, rows-1)
	}
	for i := 0; i < len(t.Rows) && r.Err() == nil; i++ {
		d.decodeRow(r, &t.Rows[i])
	}
	if r.Err() == nil {
		r.Fail(d.check(t))
	}
	if r.Err() != nil {
		return nil, fmt.Errorf("set %s: %w", t.Schema.Set, r.Err())
	}
	return t, nil
}

func (d *Decoder) decodeInstances(r *Reader, count int) {
	rows := make([]metric.Row, 0, count)
	for len(rows) < count && r.Err() == nil {
		if at := r.Count("a row reference", len(d.last.Rows)); at > 0 {
			rows = append(rows, d.last.Rows[at-1])
		} else {
			rows = append(rows, d.newRow(string(r.Bytes())))
		}
	}
	r.Fail(checkInstances(rows))
	d.last.Rows = rows
}

func (d *Decoder) decodeRow(r *Reader, row *metric.Row) {
	flags := r.Byte()
	if flags&^(hasJob|hasKnown|hasChanges) != 0 {
		r.Fail(fmt.Errorf("unknown row flags %#x", flags))
	}
	if flags&hasJob != 0 {
		row.Job = string(r.Bytes())
	}
	if flags&hasKnown != 0 {
		if bitmap := r.Take(bitmapBytes(row.Len())); bitmap != nil {
			for i := range row.Known {
				setKnown(row, i, bitmap[i/8]>>(i%8)&1 != 0)
			}
		}
	}
	if flags&hasChanges == 0 {
		return
	}
	for at, changed := range r.Take(bitmapBytes(row.Len())) {
		for ; changed != 0; changed &= changed - 1 {
			switch i := at*8 + bits.TrailingZeros8(changed); {
			case i >= row.Len() || !row.Known[i]:
				r.Fail(errors.New("a change to a value that is null or does not exist"))
				return
			case d.hasText && d.last.Schema.Metrics[i].Type == metric.Text:
				row.Texts[i] = string(r.Bytes())
			default:
				row.Bits[i] = decodeNumber(r, row.Bits[i])
			}
		}
	}
}

func decodeNumber(r *Reader, previous uint64) uint64 {
	code := r.Uvarint()
	steps := uint64(unzigzag(code >> 2))
	switch code & 3 {
	case stepsOf1:
		return previous + steps
	case stepsOf10:
		return previous + steps*10
	case stepsOf1024:
		return previous + steps*1024
	}
	if raw := r.Take(8); raw != nil {
		return binary.LittleEndian.Uint64(raw)
	}
	return 0
}
