package lustre

import (
	"cmp"
	"math"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// The stats line holds gauges, then 32-bit counters, then 64-bit byte counters.
const (
	lnetFirstNarrow = 2
	lnetFirstWide   = 7
	lnetFields      = 11
)

func lnet() source.Definition {
	return source.Definition{
		Name: "lnet",
		Help: "Lustre's network layer, over all its interfaces, from lnet/stats. " +
			"This traffic is also part of the `infiniband` or `netdev` counters.",
		// A read takes the lock that every LNet message needs.
		MinInterval: 100 * time.Millisecond,
		Metrics: []metric.Metric{
			source.Gauge("in_flight", "messages", "Messages in progress"),
			source.Gauge("peak_in_flight", "messages", "Most messages that have been in progress at once"),
			source.Counter("", "errors", "Errors"),
			source.Counter("tx", "messages", "Messages sent"),
			source.Counter("rx", "messages", "Messages received"),
			source.Counter("routed", "messages", "Messages forwarded as a router"),
			source.Counter("dropped", "messages", "Messages dropped"),
			source.Counter("tx", "bytes", "Bytes sent"),
			source.Counter("rx", "bytes", "Bytes received"),
			source.Counter("routed", "bytes", "Bytes forwarded as a router"),
			source.Counter("dropped", "bytes", "Bytes dropped"),
		},
		New:     openLNet,
		Lacking: source.WithoutModule("lnet"),
	}
}

type lnetSampler struct {
	file   *file
	buf    [512]byte
	schema *metric.Schema
	// fields gives each column's place in the line.
	fields    []int
	unmatched error

	now, last metric.Vector
	// wrapped is what each 32-bit counter has lost to wrapping.
	wrapped [lnetFields]uint64
}

func openLNet(env source.Env) (source.Sampler, error) {
	inDebugfs, inProcfs := env.Path("sys/kernel/debug/lnet/stats"), env.Path("proc/sys/lnet/stats")
	s := &lnetSampler{}
	switch {
	case source.Exists(inDebugfs):
		s.file = newFile(inDebugfs)
	case source.Exists(inProcfs):
		s.file = newFile(inProcfs)
	case source.Exists(env.Path("sys/module/lnet")):
		return nil, debugfsError(inDebugfs)
	default:
		return nil, source.Absent("no %s or %s", inDebugfs, inProcfs)
	}
	if err := s.file.checkAccess(); err != nil {
		return nil, err
	}
	s.schema, s.fields, s.unmatched = env.Filter.Select("LNet metric", env.Schema)
	s.last.Reset(lnetFields)
	return s, nil
}

func (s *lnetSampler) Sample(t *metric.Table) error {
	t.Reset(s.schema)
	if len(s.fields) == 0 {
		return s.unmatched
	}
	row := t.Add("")
	s.now.Reset(lnetFields)
	understood := false
	err := s.file.stream(s.buf[:], func(lines []byte) bool {
		understood = parseLNet(lines, &s.now)
		// LNet prints the line anew for each read, so a second would not fit the first.
		return false
	})
	if err == nil && !understood {
		err = s.file.Fail(source.ErrMalformed)
	}
	s.followWraps()
	for column, field := range s.fields {
		if s.now.Known[field] {
			row.SetUint(column, s.now.Bits[field]+s.wrapped[field])
		}
	}
	return cmp.Or(err, s.unmatched)
}

func parseLNet(data []byte, values *metric.Vector) (ok bool) {
	line, _ := source.NextLine(data)
	var fields [lnetFields][]byte
	source.SplitFields(fields[:], line)
	if len(fields[lnetFields-1]) == 0 {
		return false // there is no telling which fields are missing
	}
	for i, field := range fields {
		values.Bits[i], values.Known[i] = source.ParseUint(field)
	}
	return !slices.Contains(values.Known, false)
}

// followWraps tells a 32-bit counter's wrap from a reset: a reset lowers the
// byte counters too, and a wrap goes from near the top to near the bottom.
func (s *lnetSampler) followWraps() {
	fell := func(field int) bool {
		return s.now.Known[field] && s.last.Known[field] && s.now.Bits[field] < s.last.Bits[field]
	}
	reset := false
	for field := lnetFirstWide; field < lnetFields; field++ {
		reset = reset || fell(field)
	}
	for field := lnetFirstNarrow; field < lnetFirstWide; field++ {
		delta, fits := metric.WrapDelta(s.last.Bits[field], s.now.Bits[field], 1<<32)
		switch {
		case !reset && !fell(field):
		case !reset && fits && delta <= math.MaxInt32:
			s.wrapped[field] += 1 << 32
		default:
			s.wrapped[field] = 0
		}
	}
	for field, known := range s.now.Known {
		if known {
			s.last.SetUint(field, s.now.Bits[field])
		}
	}
}

func (s *lnetSampler) Close() {}
