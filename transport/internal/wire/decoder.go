package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Decoder follows one producer's batches, in order. After an error it is useless.
type Decoder struct {
	schemas     *rowcodec.SchemaCache
	slots       []decodedSet
	stateValues int
	// origin is that of the table decoded last.
	origin metric.Origin
}

type decodedSet struct {
	decoder *rowcodec.Decoder
	values  int
}

// NewDecoder returns a Decoder that gets its schemas through a shared cache.
func NewDecoder(schemas *rowcodec.SchemaCache) *Decoder { return &Decoder{schemas: schemas} }

// Decode reads the payload of FrameBatch into b, all but the tables. Those go
// to visit, and are good only during that call.
func (d *Decoder) Decode(payload []byte, b *metric.Batch, visit func(*metric.Table)) error {
	r := rowcodec.NewReader(payload)
	b.Reset()
	b.First = r.Uvarint()
	b.Last = b.First + r.Uvarint()
	if b.First == 0 || b.Last < b.First || b.Last > math.MaxInt64 {
		r.Fail(fmt.Errorf("impossible batch numbers %d to %d", b.First, b.Last))
	}
	if tables := d.decodeItems(&r, b, visit); b.Final && tables+len(b.Spans)+len(b.Gaps) > 0 {
		r.Fail(errors.New("the final batch is not empty"))
	}
	return r.Err()
}

// DecodeWhole reads the payload of FrameBatch into b, whose tables refer to it as their origin.
func (d *Decoder) DecodeWhole(payload []byte, b *metric.Batch) error {
	return d.Decode(payload, b, func(t *metric.Table) {
		b.AddTable(t)
		b.Tables[len(b.Tables)-1].Origin = d.origin
	})
}

// Restore reads the payload of FrameContext, and gives its table to visit.
func (d *Decoder) Restore(payload []byte, visit func(*metric.Table)) error {
	r := rowcodec.NewReader(payload)
	d.decodeItems(&r, &metric.Batch{}, visit)
	return r.Err()
}

// AppendContext appends the frames that bring another Decoder to this one's state.
func (d *Decoder) AppendContext(dst []byte, stream uint32) ([]byte, error) {
	for slot, set := range d.slots {
		t := set.decoder.Last()
		payload := appendItem(appendDeclare(nil, slot, t), itemTable, slot)
		payload, err := rowcodec.NewEncoder(t.Schema, t.Interval).Append(payload, t)
		if err != nil {
			return nil, err
		}
		dst = AppendFrame(dst, FrameContext, stream, payload)
	}
	return dst, nil
}

func (d *Decoder) decodeItems(r *rowcodec.Reader, b *metric.Batch, visit func(*metric.Table)) (tables int) {
	values := 0
	for items := 1; r.Len() > 0; items++ {
		switch kind := r.Byte(); kind {
		case itemDeclare:
			values += d.declare(r)
		case itemTable:
			if t := d.decodeTable(r); t != nil {
				tables, values = tables+1, values+len(t.Rows)*len(t.Schema.Metrics)
				visit(t)
			}
		case itemSpan:
			var span metric.Span
			r.Fail(json.Unmarshal(r.Bytes(), &span))
			r.Fail(span.Validate())
			b.Spans = append(b.Spans, span)
		case itemGap:
			var gap metric.Gap
			r.Fail(json.Unmarshal(r.Bytes(), &gap))
			if gap.To < gap.From || metric.CheckSetName(string(gap.Reason)) != nil {
				r.Fail(errors.New("a gap needs a reason, and an end that is not before its start"))
			}
			b.Gaps = append(b.Gaps, gap)
		case itemFinal:
			b.Final = true
		case itemSettled:
			b.Settled = metric.Time(min(r.Uvarint(), uint64(metric.MaxTime)))
		default:
			r.Fail(fmt.Errorf("unknown batch item %d", kind))
		}
		if items > maxBatchItems || values > maxBatchValues {
			r.Fail(fmt.Errorf("a batch may have %d items and %d values", maxBatchItems, maxBatchValues))
		}
	}
	d.origin = metric.Origin{} // or it would keep the payload's memory
	return tables
}

// declare returns the number of metrics, which count toward the batch's limit.
func (d *Decoder) declare(r *rowcodec.Reader) int {
	slot := r.Count("a set's slot", min(len(d.slots), metric.MaxSets-1))
	interval := r.Uvarint()
	if interval > uint64(maxInterval.Microseconds()) {
		r.Fail(fmt.Errorf("an interval of %d µs, and the limit is %s", interval, maxInterval))
	}
	schema, err := d.schemas.Parse(r.Bytes())
	r.Fail(err)
	if r.Err() != nil {
		return 0
	}
	if slot == len(d.slots) {
		d.slots = append(d.slots, decodedSet{})
	}
	d.stateValues -= d.slots[slot].values
	d.slots[slot] = decodedSet{decoder: rowcodec.NewDecoder(schema, time.Duration(interval)*time.Microsecond)}
	return len(schema.Metrics)
}

func (d *Decoder) decodeTable(r *rowcodec.Reader) *metric.Table {
	slot := r.Uvarint()
	if slot >= uint64(len(d.slots)) {
		r.Fail(fmt.Errorf("a table for slot %d, which was not declared", slot))
		return nil
	}
	set := &d.slots[slot]
	t, origin, err := set.decoder.DecodeWithOrigin(r)
	d.origin = origin
	if err != nil {
		return nil
	}
	values := len(t.Rows) * len(t.Schema.Metrics)
	d.stateValues, set.values = d.stateValues-set.values+values, values
	if d.stateValues > maxStateValues {
		r.Fail(fmt.Errorf("a node's sets may have %d values in all", maxStateValues))
		return nil
	}
	return t
}
