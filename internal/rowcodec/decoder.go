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
type Decoder struct {
	state
	chain *byte
	step  uint64
}

// NewDecoder returns a Decoder for a valid schema.
func NewDecoder(schema *metric.Schema, interval time.Duration) *Decoder {
	return &Decoder{state: newState(schema, interval)}
}

// Last returns the table decoded last. It belongs to the Decoder.
func (d *Decoder) Last() *metric.Table { return &d.last }

// DecodeWithOrigin is Decode, and also says where the table came from. The bytes are r's.
func (d *Decoder) DecodeWithOrigin(r *Reader) (*metric.Table, metric.Origin, error) {
	if d.chain == nil {
		d.chain = new(byte)
	}
	data := r.data
	t, err := d.Decode(r)
	return t, metric.Origin{Chain: d.chain, Step: d.step, Bytes: data[:len(data)-r.Len()]}, err
}

// Decode reads one table, which is good until the next call and must not be
// changed. After an error the Decoder is useless.
func (d *Decoder) Decode(r *Reader) (*metric.Table, error) {
	d.step++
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
	bitmap := r.Take(bitmapBytes(row.Len()))
	values, known := row.Bits, row.Known[:len(row.Bits)]
	for at, changed := range bitmap {
		for ; changed != 0; changed &= changed - 1 {
			switch i := at*8 + bits.TrailingZeros8(changed); {
			case i >= len(values) || !known[i]:
				r.Fail(errors.New("a change to a value that is null or does not exist"))
				return
			case d.hasText && d.last.Schema.Metrics[i].Type == metric.Text:
				row.Texts[i] = string(r.Bytes())
			default:
				values[i] = decodeNumber(r, values[i])
			}
		}
	}
}

func decodeNumber(r *Reader, previous uint64) uint64 {
	// Lengths and scales follow no pattern, so the usual number is read without a branch on either.
	var code uint64
	if len(r.data) >= 4 && binary.LittleEndian.Uint32(r.data)&0x80808080 != 0x80808080 {
		word := binary.LittleEndian.Uint32(r.data)
		used := bits.TrailingZeros32(^word&0x80808080) + 1
		word &= uint32(uint64(1)<<used - 1)
		code = uint64(word&0x7f | word>>1&(0x7f<<7) | word>>2&(0x7f<<14) | word>>3&(0x7f<<21))
		r.data = r.data[used/8:]
	} else {
		code = r.Uvarint()
	}
	if scale := code & 3; scale != verbatim {
		const scales = 1<<(16*stepsOf1) | 10<<(16*stepsOf10) | 1024<<(16*stepsOf1024)
		return previous + uint64(unzigzag(code>>2))*(scales>>(16*scale)&0xffff)
	}
	if raw := r.Take(8); raw != nil {
		return binary.LittleEndian.Uint64(raw)
	}
	return 0
}
