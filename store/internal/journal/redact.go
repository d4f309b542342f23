package journal

import (
	"encoding/binary"
	"fmt"

	"strobe/internal/rowcodec"
	"strobe/store/internal/redact"
)

// Redact returns an archived segment without the names of forgotten users, or nil if it has none. Its tables keep their
// order, by which outputs know how far they are. It is never shorter, since the manifest may have recorded its length.
// renamed is told of each instance that is replaced.
func Redact(data []byte, redactor *redact.Redactor, renamed func(set, instance string)) ([]byte, error) {
	c := redaction{redactor: redactor, renamed: renamed, codecs: map[int]*recoder{}}
	var out []byte
	for offset := 0; offset < len(data); {
		payload, ok := nextRecord(data[offset:], int64(offset))
		if !ok {
			return nil, fmt.Errorf("the record at byte %d is damaged", offset)
		}
		if err := c.copyItems(payload); err != nil {
			return nil, fmt.Errorf("the record at byte %d: %w", offset, err)
		}
		record, _ := c.out.TakeRecord(nil)
		out = append(out, record...)
		offset += headerBytes + len(payload)
	}
	if !c.changed {
		return nil, nil
	}
	if short := len(data) - len(out); short > 0 {
		// Summaries that no table follows mean nothing.
		c.out.begin(itemSummaries)
		c.out.record = rowcodec.AppendBytes(c.out.record, make([]byte, short))
		padding, _ := c.out.TakeRecord(nil)
		out = append(out, padding...)
	}
	return out, nil
}

type redaction struct {
	redactor *redact.Redactor
	renamed  func(set, instance string)
	in       Segment
	out      Encoder
	// codecs has nil for a stream that can name no user.
	codecs  map[int]*recoder
	changed bool
}

type recoder struct {
	decoder *rowcodec.Decoder
	encoder *rowcodec.Encoder
}

func (c *redaction) copyItems(payload []byte) error {
	r := rowcodec.NewReader(payload)
	for r.Len() > 0 && r.Err() == nil {
		item := r.Byte()
		start := len(payload) - r.Len()
		if !c.replace(item, &r) {
			c.out.begin(item)
			c.out.record = append(c.out.record, payload[start:len(payload)-r.Len()]...)
		}
	}
	return r.Err()
}

// replace reads an item, and reports whether it has written another in its place or left it out.
func (c *redaction) replace(item byte, r *rowcodec.Reader) bool {
	if item == itemTable {
		return c.replaceTable(r)
	}
	in := &c.in
	in.Spans, in.Accounting, in.Scored = in.Spans[:0], in.Accounting[:0], in.Scored[:0]
	in.parseItem(item, r)
	spans := UnpackSpans(in.Spans)
	switch {
	case len(spans) > 0 && c.redactor.Span(&spans[0]):
		c.out.AddSpan(spans[0])
	case len(in.Accounting) > 0 && c.redactor.Accounting(&in.Accounting[0]):
		c.out.AddAccounting(in.Accounting[0])
	case len(in.Scored) > 0 && c.redactor.Scored(&in.Scored[0]):
		c.out.AddScored(in.Scored[0])
	case item == itemMergeState:
		return true // the archive has taken it, and it may name instances
	default:
		return false
	}
	c.changed = true
	return true
}

func (c *redaction) replaceTable(r *rowcodec.Reader) bool {
	id := r.Count("a stream ID", int(c.in.streamCount)-1)
	encoded := r.Bytes()
	if r.Err() != nil {
		return false
	}
	codec, known := c.codecs[id]
	if stream := c.in.stream(int32(id)); !known && redact.RuleOf(stream.Schema) != nil {
		codec = &recoder{rowcodec.NewDecoder(stream.Schema, stream.Interval), rowcodec.NewEncoder(stream.Schema, stream.Interval)}
	}
	c.codecs[id] = codec
	if codec == nil {
		return false
	}
	t, err := codec.decoder.Decode(new(rowcodec.NewReader(encoded)))
	if err != nil {
		r.Fail(err)
		return false
	}
	redacted := c.redactor.Table(t)
	c.changed = c.changed || redacted != t
	for i := range redacted.Rows {
		if redacted.Rows[i].Instance != t.Rows[i].Instance {
			c.renamed(t.Schema.Set, t.Rows[i].Instance)
		}
	}
	encoded, err = codec.encoder.Append(nil, redacted)
	r.Fail(err)
	c.out.begin(itemTable)
	c.out.record = rowcodec.AppendBytes(binary.AppendUvarint(c.out.record, uint64(id)), encoded)
	return true
}
