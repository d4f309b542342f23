package nodenames

import (
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"

	"strobe/internal/rowcodec"
	"strobe/metric"
)

// PackedSenders is an Inventory's Senders in a form that is quick to read, as every command does.
type PackedSenders map[string]Sender

// MarshalText implements encoding.TextMarshaler.
func (p PackedSenders) MarshalText() ([]byte, error) {
	out := binary.AppendUvarint(nil, uint64(len(p)))
	var last metric.Time
	appendTime := func(t metric.Time) { out, last = binary.AppendVarint(out, int64(t-last)), t }
	for _, name := range slices.Sorted(maps.Keys(p)) {
		sender := p[name]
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
	return base64.StdEncoding.AppendEncode(nil, out), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *PackedSenders) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	r := rowcodec.NewReader(data)
	var last metric.Time
	readTime := func() metric.Time {
		last += metric.Time(r.Varint())
		return last
	}
	readPeriods := func() (periods metric.Periods) {
		for range r.Count("the number of periods", r.Len()) {
			periods = append(periods, metric.Period{From: readTime(), To: readTime()})
		}
		return periods
	}
	count := r.Count("the number of senders", r.Len())
	*p = make(PackedSenders, count)
	for range count {
		name := string(r.Bytes())
		(*p)[name] = Sender{Rows: readPeriods(), Unread: readPeriods(), LastTick: readTime()}
	}
	return r.Err()
}
