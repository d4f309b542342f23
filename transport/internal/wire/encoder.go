package wire

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// The items that a batch is made of.
const (
	itemDeclare = iota + 1
	itemTable
	itemSpan
	itemGap
	itemFinal
	itemSettled
)

// Limits on one producer. They bound the memory that it can make a root use.
const (
	maxBatchValues = 4 << 20
	maxBatchItems  = 1 << 16
	maxStateValues = 8 << 20
	maxInterval    = 24 * time.Hour
)

// Encoder builds the items of one producer's batches. Each table is a
// difference from the set's previous one, in whichever batch that was.
type Encoder struct {
	sets        map[string]*encodedSet
	stateValues int

	// tail has the tables of published sets, which follow the other items.
	items, tail []byte
	published   Published
	count       int
	values      int
	latest      metric.Time
}

// Published describes the end of a payload, which has the tables of published sets.
// A batch can be decoded without it.
type Published struct {
	Bytes    int
	From, To metric.Time
	Rows     uint64
	// Last has the tick of each of the sets' last table, or 0.
	Last [len(metric.PublishedSets)]metric.Time
}

type encodedSet struct {
	slot     int
	schema   *metric.Schema
	interval time.Duration
	encoder  *rowcodec.Encoder
	values   int
	// These follow from the set's name.
	isPublished, isRecorded bool
}

// AddTable adds t to the batch. After an error the batch is as it was.
func (e *Encoder) AddTable(t *metric.Table) error {
	known := e.sets[t.Schema.Set]
	values := len(t.Rows) * len(t.Schema.Metrics)
	stateValues, slot := e.stateValues+values, len(e.sets)
	if known != nil {
		stateValues, slot = stateValues-known.values, known.slot
	}
	if slot >= metric.MaxSets || stateValues > maxStateValues {
		return fmt.Errorf("set %s: a node may have %d sets with %d values in all", t.Schema.Set, metric.MaxSets, maxStateValues)
	}
	set := known
	var err error
	if known == nil || known.schema != t.Schema || known.interval != t.Interval {
		set, err = newEncodedSet(slot, t)
		if err != nil {
			return err
		}
	}
	items, tail := e.items, e.tail
	out := &items
	if set.isPublished {
		out = &tail
	}
	if known == nil {
		items = appendDeclare(items, slot, t) // slots are first declared in order, so this one must stay
	} else if set != known {
		*out = appendDeclare(*out, slot, t)
	}
	*out, err = set.encoder.Append(appendItem(*out, itemTable, slot), t)
	if err != nil {
		return err
	}
	if e.sets == nil {
		e.sets = map[string]*encodedSet{}
	}
	if set != known {
		e.sets[t.Schema.Set] = set
	}
	e.items, e.tail, e.stateValues, set.values = items, tail, stateValues, values
	if set.isPublished {
		e.notePublished(t)
	}
	e.count, e.values = e.count+1, e.values+values
	if !set.isRecorded {
		e.latest = max(e.latest, t.Time)
	}
	return nil
}

func newEncodedSet(slot int, t *metric.Table) (*encodedSet, error) {
	if err := t.Schema.Validate(); err != nil {
		return nil, err
	}
	if t.Interval < 0 || t.Interval > maxInterval || t.Interval%time.Microsecond != 0 {
		return nil, fmt.Errorf("set %s: impossible interval %s", t.Schema.Set, t.Interval)
	}
	return &encodedSet{
		slot: slot, schema: t.Schema, interval: t.Interval, encoder: rowcodec.NewEncoder(t.Schema, t.Interval),
		isPublished: metric.IsPublished(t.Schema.Set), isRecorded: metric.IsRecorded(t.Schema.Set),
	}, nil
}

func (e *Encoder) notePublished(t *metric.Table) {
	p := &e.published
	p.Bytes = len(e.tail)
	p.Last[slices.Index(metric.PublishedSets[:], t.Schema.Set)] = t.Time
	if len(t.Rows) == 0 {
		return
	}
	if p.Rows == 0 {
		p.From = t.Time
	}
	p.From, p.To = min(p.From, t.Time), max(p.To, t.Time)
	p.Rows += uint64(len(t.Rows))
}

// Published describes the published tables of the batch.
func (e *Encoder) Published() Published { return e.published }

// RestartPublished makes the next table of each published set independent of those before it.
func (e *Encoder) RestartPublished() {
	for name, set := range e.sets {
		if metric.IsPublished(name) {
			set.schema = nil
		}
	}
}

// AppendGap adds a valid gap to the payload of a batch that has been sealed.
func AppendGap(payload []byte, gap metric.Gap) []byte { return appendJSONItem(payload, itemGap, gap) }

// AddSpan adds a valid span to the batch.
func (e *Encoder) AddSpan(span metric.Span) {
	e.items = appendJSONItem(e.items, itemSpan, span)
	e.count++
}

// AddGap adds a valid gap to the batch.
func (e *Encoder) AddGap(gap metric.Gap) {
	e.items = appendJSONItem(e.items, itemGap, gap)
	e.count++
}

// AddFinal marks the batch as the last of its epoch.
func (e *Encoder) AddFinal() { e.items = append(e.items, itemFinal) }

// Latest returns the latest tick in the batch, or 0.
func (e *Encoder) Latest() metric.Time { return e.latest }

// Empty reports whether the batch has no items.
func (e *Encoder) Empty() bool { return len(e.items)+len(e.tail) == 0 }

// Full reports whether the batch must be sealed before more is added. Up to
// this point, the largest table still fits.
func (e *Encoder) Full() bool {
	return len(e.items)+len(e.tail) >= 64<<10 || e.values >= metric.MaxTableValues || e.count >= 4096
}

// Seal appends the payload of batch number seq, and starts the next batch.
func (e *Encoder) Seal(dst []byte, seq uint64) []byte {
	return e.takeItems(appendNumbers(dst, seq, seq))
}

// AppendContext appends a table as the payload of FrameContext.
func (e *Encoder) AppendContext(dst []byte, t *metric.Table) ([]byte, error) {
	err := e.AddTable(t)
	return e.takeItems(dst), err
}

// AppendBatch appends all of b as a payload.
func (e *Encoder) AppendBatch(dst []byte, b *metric.Batch) ([]byte, error) {
	for _, gap := range b.Gaps {
		e.AddGap(gap)
	}
	for _, span := range b.Spans {
		e.AddSpan(span)
	}
	for i := range b.Tables {
		if err := e.AddTable(&b.Tables[i]); err != nil {
			return dst, err
		}
	}
	if b.Settled != 0 {
		e.items = binary.AppendUvarint(append(e.items, itemSettled), uint64(b.Settled))
	}
	if b.Final {
		e.AddFinal()
	}
	dst = e.takeItems(appendNumbers(dst, b.First, b.Last))
	if cap(e.items)+cap(e.tail) > max(2<<10, 4*len(dst)) {
		e.items, e.tail = nil, nil // a relay has an Encoder for each node, and the first batch has all the schemas
	}
	return dst, nil
}

func (e *Encoder) takeItems(dst []byte) []byte {
	dst = append(append(slices.Grow(dst, len(e.items)+len(e.tail)), e.items...), e.tail...)
	e.tail, e.published = e.tail[:0], Published{}
	e.items, e.count, e.values, e.latest = e.items[:0], 0, 0, 0
	return dst
}

func appendNumbers(dst []byte, first, last uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, first), last-first)
}

func appendItem(dst []byte, kind byte, slot int) []byte {
	return binary.AppendUvarint(append(dst, kind), uint64(slot))
}

func appendDeclare(dst []byte, slot int, t *metric.Table) []byte {
	dst = binary.AppendUvarint(appendItem(dst, itemDeclare, slot), uint64(t.Interval.Microseconds()))
	return rowcodec.AppendBytes(dst, rowcodec.AppendSchema(nil, t.Schema))
}

func appendJSONItem(dst []byte, kind byte, value any) []byte {
	return rowcodec.AppendBytes(append(dst, kind), mustJSON(value))
}
