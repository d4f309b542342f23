package main

import (
	"math"
	"slices"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"strobe/metric"
	"strobe/store"
)

// requestBytes is the size of a request before compression: about 10,000 samples, as vmagent sends.
const requestBytes = 256 << 10

// remoteWrites is a store's values as requests of Prometheus's remote write, with a series for each node,
// instance and metric. Unlike the root's own output, it has all of a series' samples in a period under one set of labels.
type remoteWrites struct {
	periods map[metric.Time]*periodWrites
	last    metric.Time
	sum     float64
}

type periodWrites struct {
	bodies  [][]byte
	pending []byte
	values  int
}

// remoteWritesOf divides a trial's ticks into periods that end at multiples of a length, as a node's batches do.
func remoteWritesOf(t *trial, length time.Duration) *remoteWrites {
	w := &remoteWrites{periods: map[metric.Time]*periodWrites{}}
	t.Scan(store.Query{}, t.fleet.Sets(), func(s *metric.Series) {
		for from, to := 0, 0; from < s.Len(); from = to {
			start := (s.Times[from] - 1).Truncate(length)
			for to < s.Len() && s.Times[to] <= start.Add(length) {
				to++
			}
			if w.periods[start] == nil {
				w.periods[start] = &periodWrites{}
			}
			for column := range s.Columns {
				w.add(w.periods[start], s, column, from, to)
			}
		}
	})
	for _, p := range w.periods {
		p.endRequest()
	}
	return w
}

// add appends a TimeSeries with some rows of one column.
func (w *remoteWrites) add(p *periodWrites, s *metric.Series, column, from, to int) {
	m := &s.Schema.Metrics[column]
	series := appendLabel(nil, "__name__", s.Schema.Set+"_"+m.Name)
	if s.Instance != "" {
		series = appendLabel(series, "instance", s.Instance)
	}
	series = appendLabel(series, "node", s.Node)
	before := p.values
	var sample []byte
	for row := from; row < to; row++ {
		value, known := s.Columns[column].Get(row, m.Type).Float()
		if !known {
			continue
		}
		sample = protowire.AppendFixed64(protowire.AppendTag(sample[:0], 1, protowire.Fixed64Type), math.Float64bits(value))
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(s.Times[row].UTC().UnixMilli()))
		series = appendField(series, 2, sample)
		p.values++
		w.last, w.sum = max(w.last, s.Times[row]), w.sum+value
	}
	if p.values > before {
		p.pending = appendField(p.pending, 1, series)
	}
	if len(p.pending) >= requestBytes {
		p.endRequest()
	}
}

func (p *periodWrites) endRequest() {
	if len(p.pending) > 0 {
		p.bodies, p.pending = append(p.bodies, slices.Clone(snappy.Encode(nil, p.pending))), p.pending[:0]
	}
}

func appendLabel(series []byte, name, value string) []byte {
	return appendField(series, 1, appendField(appendField(nil, 1, []byte(name)), 2, []byte(value)))
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}
