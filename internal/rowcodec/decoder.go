package rowcodec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"strobe/metric"
)

// spareRows is how many free rows a Decoder may keep beyond the number in its table.
const spareRows = 16

// Decoder decodes what an Encoder with the same schema and interval wrote.
type Decoder struct {
	state
	chain *byte
	step  uint64
	// spare is memory for the next list of rows, and free has rows that have left the table, the next to use last.
	// A node with many jobs sends a table with other instances for each that starts or ends.
	spare, free []metric.Row
	// listed is how many rows the table had before any Truncate.
	listed int
	// job is the ID that was read last. Rows share its memory, which also makes comparing them free.
	job                 string
	truncated, reshaped bool
}

// NewDecoder returns a Decoder for a valid schema.
func NewDecoder(schema *metric.Schema, interval time.Duration) *Decoder {
	return &Decoder{state: newState(schema, interval)}
}

// Restart readies the Decoder for another stream with its schema, and keeps its memory.
func (d *Decoder) Restart(interval time.Duration) {
	d.release(d.last.Rows[:d.listed])
	d.chain, d.truncated, d.listed = nil, false, 0
	d.last = metric.Table{Schema: d.last.Schema, Interval: interval}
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
	d.reshaped = false
	d.decodeTime(r)
	if rows := r.Count("the number of rows", min(d.maxRows(), r.Len())+1); rows > 0 && d.truncated {
		return nil, ErrTruncated
	} else if rows > 0 {
		d.decodeInstances(r, rows-1)
	}
	t := &d.last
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

// ErrTruncated is Decode's error for a table that lists its instances anew, and so may refer to rows that Truncate has dropped.
var ErrTruncated = errors.New("the instances have changed since rows were dropped")

// Truncate has Decode give only the first rows of each table until the next Restart, and leave the rest of its bytes unread.
func (d *Decoder) Truncate(rows int) {
	if rows < len(d.last.Rows) {
		d.last.Rows, d.truncated = d.last.Rows[:rows], true
	}
}

// Reshaped reports whether the last table may differ from the one before in its instances or its nulls.
func (d *Decoder) Reshaped() bool { return d.reshaped }

func (d *Decoder) decodeTime(r *Reader) {
	d.step++
	t := &d.last
	t.Time = t.Time.Add(t.Interval) + metric.Time(r.Varint())
	t.Offset = metric.NoOffset
	if offset := r.Uvarint(); offset > 0 {
		t.Offset = metric.Offset(unzigzag(offset - 1))
	}
}

func (d *Decoder) decodeInstances(r *Reader, count int) {
	old, rows := d.last.Rows, slices.Grow(d.spare[:0], count)[:count]
	if len(d.free) == 0 && old == nil {
		layOut(rows, len(d.last.Schema.Metrics))
	}
	for i := 0; i < count && r.Err() == nil; i++ {
		if at := r.Count("a row reference", len(old)); at > 0 {
			rows[i], old[at-1].Vector = old[at-1], metric.Vector{}
			continue
		}
		if last := len(d.free) - 1; last >= 0 {
			rows[i], d.free = d.free[last], d.free[:last]
		}
		rows[i] = d.blank(rows[i], reuse(rows[i].Instance, r.Bytes()))
	}
	r.Fail(checkInstances(rows))
	d.release(old)
	// Only a table's present rows count toward a node's limit, so one that has shrunk must not keep its memory.
	if len(d.free) > count+spareRows {
		rows, d.free, d.spare = slices.Clone(rows), nil, nil
	}
	d.last.Rows, d.listed, d.reshaped = rows, count, true
}

// release keeps the memory of a list, and of those of its rows that still have any.
func (d *Decoder) release(rows []metric.Row) {
	for i := range slices.Backward(rows) {
		if rows[i].Bits != nil {
			d.free = append(d.free, rows[i])
		}
	}
	clear(rows)
	d.spare = rows
}

// layOut gives rows their memory in one piece. A root holds a table for each set of each node, and finds it out of the cache each time.
// Only the first table's rows get this, since one row that stays keeps the whole piece.
func layOut(rows []metric.Row, columns int) {
	values, known := make([]uint64, len(rows)*columns), make([]bool, len(rows)*columns)
	for i := range rows {
		from, to := i*columns, (i+1)*columns
		rows[i].Bits, rows[i].Known = values[from:to:to], known[from:to:to]
	}
}

// reuse spares an allocation if a text is the likely one.
func reuse(likely string, text []byte) string {
	if likely == string(text) {
		return likely
	}
	return string(text)
}

func (d *Decoder) decodeRow(r *Reader, row *metric.Row) {
	flags := r.Byte()
	if flags&^(hasJob|hasKnown|hasChanges) != 0 {
		r.Fail(fmt.Errorf("unknown row flags %#x", flags))
	}
	if flags&hasJob != 0 {
		d.job = reuse(d.job, r.Bytes())
		row.Job = d.job
	}
	if flags&hasKnown != 0 {
		d.reshaped = true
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
	// The reader's bytes are taken out for the loop, so that they stay in registers.
	data, values, known := r.data, row.Bits, row.Known[:len(row.Bits)]
	for at := 0; at < len(bitmap); at += 8 {
		for changed := firstWord(bitmap[at:]); changed != 0; changed &= changed - 1 {
			i := at*8 + bits.TrailingZeros64(changed)
			if i >= len(values) || !known[i] {
				r.Fail(errors.New("a change to a value that is null or does not exist"))
				return
			}
			if !d.hasText && len(data) >= 8 {
				// Lengths and scales follow no pattern, so the usual number is read without a branch on either.
				word := binary.LittleEndian.Uint64(data)
				if used := bits.TrailingZeros64(^word&0x8080808080808080) + 1; used <= 40 && word&3 != verbatim {
					word &= 1<<(used&63) - 1
					values[i] += stepOf(word&0x7f | word>>1&(0x7f<<7) | word>>2&(0x7f<<14) | word>>3&(0x7f<<21) | word>>4&(0x7f<<28))
					data = data[used/8:]
					continue
				}
			}
			r.data = data
			if d.last.Schema.Metrics[i].Type == metric.Text {
				row.Texts[i] = string(r.Bytes())
			} else {
				values[i] = decodeNumber(r, values[i])
			}
			data = r.data
		}
	}
	r.data = data
}

// firstWord returns up to 64 bits of a bitmap.
func firstWord(bitmap []byte) (word uint64) {
	if len(bitmap) >= 8 {
		return binary.LittleEndian.Uint64(bitmap)
	}
	for i, b := range bitmap {
		word |= uint64(b) << (8 * i)
	}
	return word
}

func stepOf(code uint64) uint64 {
	const scales = 1<<(16*stepsOf1) | 10<<(16*stepsOf10) | 1024<<(16*stepsOf1024)
	return uint64(unzigzag(code>>2)) * (scales >> (16 * (code & 3)) & 0xffff)
}

func decodeNumber(r *Reader, previous uint64) uint64 {
	if code := r.Uvarint(); code&3 != verbatim {
		return previous + stepOf(code)
	}
	if raw := r.Take(8); raw != nil {
		return binary.LittleEndian.Uint64(raw)
	}
	return 0
}
