package journal

// A job's spans on all its nodes mostly differ only in the node and the times. Those are written apart from the JSON
// of the rest, so that a parser decodes that once and the spans share its texts.

import (
	"encoding/json"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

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
type spanCache map[string]*metric.Span

// parse reads what follows the item's first byte.
func (c *spanCache) parse(r *rowcodec.Reader) metric.Span {
	const mostSpans = 256
	text := r.Bytes()
	rest := (*c)[string(text)]
	if rest == nil {
		if *c == nil || len(*c) == mostSpans {
			*c = spanCache{}
		}
		rest = new(metric.Span)
		r.Fail(json.Unmarshal(text, rest))
		if r.Err() == nil {
			(*c)[string(text)] = rest
		}
	}
	span := *rest
	span.Node, span.From, span.To = string(r.Bytes()), parseTime(r), parseTime(r)
	r.Fail(span.Validate())
	if r.Err() != nil {
		return metric.Span{} // which Salvage passes over
	}
	return span
}
