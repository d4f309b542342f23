package mounts

import (
	"cmp"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// rpcCounter is a column, and the fields that add up to it, by their line's label.
type rpcCounter struct {
	metric.Metric
	fields map[string][]int
}

func rpcCounters() []rpcCounter {
	counters := []rpcCounter{
		{source.Counter("rpc", "ops", "Requests of any kind"), map[string][]int{"rpc": {0}}},
		{source.Counter("rpc", "retransmissions", "Requests sent again"), map[string][]int{"rpc": {1}}},
		{source.Counter("auth", "refreshes", "Look-ups of credentials"), map[string][]int{"rpc": {2}}},
	}
	for _, p := range procedures() {
		fields := map[string][]int{"proc2": p.v2, "proc3": p.v3, "proc4": p.v4}
		counters = append(counters, rpcCounter{source.Counter(p.stem, "ops", p.help), fields})
	}
	return counters
}

func nfsRPC() source.Definition {
	def := source.Definition{
		Name: "nfs_rpc",
		Help: "All the node's NFS requests, from /proc/net/rpc/nfs. Unlike those of `nfs`, these counters outlive automounts. " +
			"They have 32 bits, so a wrap reads as a reset.",
		NeverBlocks: true,
	}
	for _, c := range rpcCounters() {
		def.Metrics = append(def.Metrics, c.Metric)
	}
	def.Open = func(env source.Env) (source.Sampler, error) { return openRPC(env, def.Schema()) }
	return def
}

type rpcSampler struct {
	file      *source.File
	schema    *metric.Schema
	terms     map[string][]term
	sums      sums
	unmatched error
}

func openRPC(env source.Env, all *metric.Schema) (source.Sampler, error) {
	file, err := source.OpenQuickFile(env.Path("proc/net/rpc/nfs"))
	if err != nil {
		return nil, err
	}
	schema, positions, unmatched := env.Filter.Select("NFS metric", all)
	s := &rpcSampler{file: file, schema: schema, terms: map[string][]term{}, unmatched: unmatched}
	counters := rpcCounters()
	for column, at := range positions {
		for label, fields := range counters[at].fields {
			for _, field := range fields {
				s.terms[label] = append(s.terms[label], term{field, column})
			}
		}
	}
	return s, nil
}

func (s *rpcSampler) Sample(t *metric.Table) error {
	t.Reset(s.schema)
	if len(s.schema.Metrics) == 0 {
		return s.unmatched
	}
	data, err := s.file.Read()
	if !s.parse(data, t.Add("")) && err == nil {
		err = s.file.Fail(source.ErrMalformed)
	}
	return cmp.Or(err, s.unmatched)
}

func (s *rpcSampler) parse(data []byte, row *metric.Row) (ok bool) {
	s.sums.begin(row)
	s.sums.malformed = false
	for len(data) > 0 {
		var line []byte
		line, data = source.NextLine(data)
		label, line := source.NextField(line)
		var fields [v4ReadPlus + 1][]byte
		count := uint64(len(fields))
		if string(label) == "rpc" {
			ok = true
		} else {
			// A procN line starts with its length, which grows with the kernel.
			var length []byte
			length, line = source.NextField(line)
			if n, isNumber := source.ParseUint(length); isNumber {
				count = n
			}
		}
		splitFields(fields[:], line)
		for _, t := range s.terms[string(label)] {
			if uint64(t.field) < count {
				s.sums.add(t.column, fields[t.field], 1)
			}
		}
	}
	return ok && !s.sums.malformed
}

func (s *rpcSampler) Close() error { return s.file.Close() }
