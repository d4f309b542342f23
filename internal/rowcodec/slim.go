package rowcodec

import "strobe/metric"

// SlimEncoder writes what an Encoder would, for a holder of very many streams. While tables come with their
// Origin, as nearly all do at a root, it takes a tenth of the memory. The zero value is ready.
type SlimEncoder struct {
	chain *byte
	step  uint64
	time  metric.Time
	// full is nil unless the previous table had no Origin.
	full *Encoder
}

// Append is Encoder.Append. All tables must have the same schema and interval.
func (s *SlimEncoder) Append(dst []byte, t *metric.Table) ([]byte, error) {
	if s.chain != nil && t.Origin.Chain == s.chain && t.Origin.Step == s.step+1 {
		s.step, s.time = t.Origin.Step, t.Time
		return append(dst, t.Origin.Bytes...), nil
	}
	if s.full != nil {
		return s.appendWith(s.full, dst, t)
	}
	e := NewEncoder(t.Schema, t.Interval)
	e.chain, e.step, e.last.Time = s.chain, s.step, s.time
	return s.appendWith(e, dst, t)
}

func (s *SlimEncoder) appendWith(e *Encoder, dst []byte, t *metric.Table) ([]byte, error) {
	dst, err := e.Append(dst, t)
	if err != nil {
		return dst, err
	}
	*s = SlimEncoder{chain: e.chain, step: e.step, time: e.last.Time}
	if e.chain == nil {
		s.full = e
	}
	return dst, nil
}
