package journal

// A job's spans on all its nodes mostly differ only in the node and the times. Those are kept apart from the rest, both in
// the journal and in memory, so that the rest is decoded once and held once.

import (
	"encoding/json"
	"unique"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Span is a metric.Span in a twelfth of the memory.
type Span struct {
	Node     string
	From, To metric.Time
	rest     unique.Handle[metric.Span]
}

// PackSpan is the inverse of Unpack.
func PackSpan(span metric.Span) Span {
	packed := Span{Node: span.Node, From: span.From, To: span.To}
	span.Node, span.From, span.To = "", 0, 0
	packed.rest = unique.Make(span)
	return packed
}

// Unpack returns the whole span.
func (s Span) Unpack() metric.Span {
	span := s.rest.Value()
	span.Node, span.From, span.To = s.Node, s.From, s.To
	return span
}

// UnpackSpans is Unpack for each.
func UnpackSpans(packed []Span) []metric.Span {
	spans := make([]metric.Span, len(packed))
	for i, span := range packed {
		spans[i] = span.Unpack()
	}
	return spans
}

// Job returns the whole span's.
func (s Span) Job() string { return s.rest.Value().Job }

// Step returns the whole span's.
func (s Span) Step() string { return s.rest.Value().Step }

// IsOpen returns the whole span's Open.
func (s Span) IsOpen() bool { return s.rest.Value().Open }

// Key returns the whole span's.
func (s Span) Key() metric.SpanKey {
	span := s.Unpack()
	return span.Key()
}

// AddSpan adds a valid span.
func (e *Encoder) AddSpan(span metric.Span) {
	// These fields hide the span's own.
	e.addJSON(itemSpanInParts, struct {
		metric.Span
		Node *struct{} `json:"node,omitempty"`
		From *struct{} `json:"from,omitempty"`
		To   *struct{} `json:"to,omitempty"`
	}{Span: span})
	e.record = appendNumbers(rowcodec.AppendBytes(e.record, span.Node), uint64(span.From), uint64(span.To))
}

// spanCache has the JSON that was parsed of late, and the span that each gave.
type spanCache map[string]Span

// parse reads what follows the item's first byte.
func (c *spanCache) parse(r *rowcodec.Reader) Span {
	const mostSpans = 256
	text := r.Bytes()
	span, known := (*c)[string(text)]
	if !known {
		if *c == nil || len(*c) == mostSpans {
			*c = spanCache{}
		}
		var rest metric.Span
		r.Fail(json.Unmarshal(text, &rest))
		span = PackSpan(rest)
		if r.Err() == nil {
			(*c)[string(text)] = span
		}
	}
	span.Node, span.From, span.To = string(r.Bytes()), parseTime(r), parseTime(r)
	whole := span.Unpack()
	r.Fail(whole.Validate())
	return span
}

func (s *Segment) addSpan(span Span, r *rowcodec.Reader) {
	if r.Err() == nil {
		s.Spans = append(s.Spans, span)
	}
}
