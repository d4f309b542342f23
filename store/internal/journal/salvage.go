package journal

import (
	"encoding/binary"
	"slices"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// Salvaged is what is left of a damaged segment.
type Salvaged struct {
	// Data is a sound segment with all that could be kept.
	Data []byte
	// Before are the positions up to which nothing is lost. After are those from which nothing is lost, unless
	// the end of the segment is.
	Before, After []Position
	// Names are all that the sound records declare rows under.
	Names []string
}

// salvager reads the sound records of a segment.
//
// Spans, the scheduler's records and scores stand alone. A table is its difference from the stream's previous
// one, so after a lost record it can be read only if its stream had none there. Ticks show that: they are
// differences too, so a stream that has lost one falls behind the node's position, which has the tick itself.
type salvager struct {
	Segment
	tables []salvagedTable
	// chains are those of the streams that were declared before any damage. The IDs of later ones are unknown.
	chains  []chain
	damaged bool
	before  []Position
	// after has the nodes with a position since the last damage, and unchecked their chains with a table since their last position.
	after     map[string]bool
	unchecked map[string][]int
}

type chain struct {
	tick metric.Time
	// Of the stream's tables, the first sound are known to decode to what was stored. All are, while it is intact.
	tables, sound int
	intact        bool
}

type salvagedTable struct {
	stream             int
	encoded, summaries []byte
}

// Salvage keeps what can be read of a segment.
func Salvage(data []byte) Salvaged {
	s := salvager{after: map[string]bool{}, unchecked: map[string][]int{}}
	for offset := 0; offset < len(data); {
		payload, ok := nextRecord(data[offset:], int64(offset))
		if ok && s.readRecord(payload) {
			offset += headerBytes + len(payload)
			continue
		}
		s.noteDamage(len(data))
		offset = findRecord(data, offset+1)
	}
	positions := slices.DeleteFunc(s.Positions, func(p Position) bool { return p.Node == "" })
	result := Salvaged{Before: positions}
	if s.damaged {
		result.Before = s.before
		result.After = slices.DeleteFunc(slices.Clone(positions), func(p Position) bool { return !s.after[p.Node] })
	}
	for id := range s.streamCount {
		result.Names = append(result.Names, s.stream(id).Node)
	}
	var whole bool
	result.Data, whole = s.encode(positions)
	if !whole {
		result.Before = nil
	}
	return result
}

func (s *salvager) noteDamage(segmentBytes int) {
	for i := range s.chains {
		s.chains[i].intact = false
	}
	clear(s.after)
	clear(s.unchecked)
	if s.damaged {
		return
	}
	s.damaged, s.before = true, slices.Clone(s.Positions)
	// The lost record may have declared schemas and producers. Blanks take the IDs that are in doubt, so that
	// the items which use them still parse.
	blank := producer{s.nodeNamed(nil), new(Position)}
	for range min(segmentBytes, 1<<19) {
		s.Schemas, s.producers = append(s.Schemas, nil), append(s.producers, blank)
	}
}

func (s *salvager) readRecord(payload []byte) (sound bool) {
	r := rowcodec.NewReader(payload)
	for r.Len() > 0 && r.Err() == nil {
		item := r.Byte()
		ahead := r
		if item == itemTable {
			id, table := r.Uvarint(), r.Bytes()
			if r.Err() == nil && id < uint64(len(s.chains)) {
				s.addTable(int(id), table)
			}
			s.Summaries = nil
			continue
		}
		s.parseItem(item, &r)
		switch {
		case r.Err() != nil:
		case item == itemStream && !s.damaged:
			s.chains = append(s.chains, chain{intact: true})
		case item == itemPosition && s.damaged:
			s.checkChains(s.Positions[s.producers[ahead.Uvarint()].node.position])
		}
	}
	return r.Err() == nil
}

func (s *salvager) addTable(id int, encoded []byte) {
	c, stream := &s.chains[id], s.stream(int32(id))
	step, _ := binary.Varint(encoded)
	c.tick = c.tick.Add(stream.Interval) + metric.Time(step)
	c.tables++
	if c.intact {
		c.sound = c.tables
	} else {
		s.unchecked[stream.Node] = append(s.unchecked[stream.Node], id)
	}
	s.tables = append(s.tables, salvagedTable{id, encoded, s.Summaries})
}

// checkChains takes the position that follows a batch's tables.
func (s *salvager) checkChains(p Position) {
	s.after[p.Node] = true
	for _, id := range s.unchecked[p.Node] {
		if c := &s.chains[id]; c.tick == p.LastTime {
			c.intact, c.sound = true, c.tables
		}
	}
	delete(s.unchecked, p.Node)
}

// encode also reports whether all tables that were taken for sound could be decoded.
func (s *salvager) encode(positions []Position) (data []byte, whole bool) {
	const recordBytes = 128 << 10
	var e Encoder
	endRecord := func(least int) {
		if e.Pending() >= least {
			record, _ := e.TakeRecord(nil)
			data = append(data, record...)
		}
	}
	decoders := make([]*rowcodec.Decoder, len(s.chains))
	whole = true
	for _, saved := range s.tables {
		c, stream := &s.chains[saved.stream], s.stream(int32(saved.stream))
		if c.sound == 0 {
			continue
		}
		c.sound--
		if decoders[saved.stream] == nil {
			decoders[saved.stream] = rowcodec.NewDecoder(stream.Schema, stream.Interval)
		}
		t, err := decoders[saved.stream].Decode(new(rowcodec.NewReader(saved.encoded)))
		if err == nil {
			table := *t
			table.Summaries = saved.summaries
			err = e.AddTable(stream.Node, &table)
		}
		if err != nil {
			c.sound, whole = 0, false
		}
		endRecord(recordBytes)
	}
	for _, span := range s.Spans {
		e.AddSpan(span.Unpack())
	}
	// An item that failed to parse has been added too.
	for _, a := range s.Accounting {
		if a.Validate() == nil {
			e.AddAccounting(a)
		}
	}
	for _, scored := range s.Scored {
		if scored.Validate() == nil {
			e.AddScored(scored)
		}
	}
	for _, state := range s.MergeStates {
		if metric.CheckSetName(state.Rule) == nil {
			e.AddMergeState(state)
		}
	}
	for _, p := range positions {
		e.AddPosition(p)
	}
	endRecord(1)
	return data, whole
}
