package nodenames

import (
	"encoding/binary"
	"maps"
	"slices"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// PackedSenders is an Inventory's Senders in a form whose names are quick to read, as every command does.
type PackedSenders []byte

// PackSenders is the inverse of Unpack.
func PackSenders(senders map[string]Sender) PackedSenders {
	out := binary.AppendUvarint(nil, uint64(len(senders)))
	var last metric.Time
	appendTime := func(t metric.Time) { out, last = binary.AppendVarint(out, int64(t-last)), t }
	for _, name := range slices.Sorted(maps.Keys(senders)) {
		sender := senders[name]
		out = rowcodec.AppendBytes(out, name)
		for _, periods := range []metric.Periods{sender.Rows, sender.Unread} {
			out = binary.AppendUvarint(out, uint64(len(periods)))
			for _, period := range periods {
				appendTime(period.From)
				appendTime(period.To)
			}
		}
		appendTime(sender.LastTick)
	}
	return out
}

// Names returns the senders', sorted.
func (p PackedSenders) Names() ([]string, error) {
	var names []string
	err := p.each(func(name []byte, _ *Sender, left int) { names = append(slices.Grow(names, left), string(name)) })
	return names, err
}

// Unpack returns the senders, which are all unless Names fails.
func (p PackedSenders) Unpack() map[string]Sender {
	var senders map[string]Sender
	clone := func(periods metric.Periods) metric.Periods { return append(metric.Periods(nil), periods...) }
	_ = p.each(func(name []byte, s *Sender, left int) {
		if senders == nil {
			senders = make(map[string]Sender, left)
		}
		senders[string(name)] = Sender{Rows: clone(s.Rows), Unread: clone(s.Unread), LastTick: s.LastTick}
	})
	return senders
}

// each gives visit each sender, which is good during that call, and how many are left with it.
func (p PackedSenders) each(visit func(name []byte, s *Sender, left int)) error {
	r := rowcodec.NewReader(p)
	var last metric.Time
	readTime := func() metric.Time {
		last += metric.Time(r.Varint())
		return last
	}
	readPeriods := func(periods metric.Periods) metric.Periods {
		for range r.Count("the number of periods", r.Len()) {
			periods = append(periods, metric.Period{From: readTime(), To: readTime()})
		}
		return periods
	}
	var s Sender
	for left := r.Count("the number of senders", r.Len()); left > 0; left-- {
		name := r.Bytes()
		s = Sender{Rows: readPeriods(s.Rows[:0]), Unread: readPeriods(s.Unread[:0]), LastTick: readTime()}
		visit(name, &s, left)
	}
	return r.Err()
}
