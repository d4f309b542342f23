package mounts

import (
	"bytes"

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
	for _, p := range procedures {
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
		New:         openRPC,
	}
	for _, c := range rpcCounters() {
		def.Metrics = append(def.Metrics, c.Metric)
	}
	return def
}

// rpcParser reads /proc/net/rpc/nfs into one row.
type rpcParser struct {
	schema *metric.Schema
	terms  map[string][]term
	sums   sums
}

func openRPC(env source.Env) (source.Sampler, error) {
	file, err := source.OpenQuickFile(env.Path("proc/net/rpc/nfs"))
	if err != nil {
		return nil, err
	}
	schema, positions, unmatched := env.Filter.Select("NFS metric", env.Schema)
	p := &rpcParser{schema: schema, terms: map[string][]term{}}
	counters := rpcCounters()
	for column, at := range positions {
		for label, fields := range counters[at].fields {
			for _, field := range fields {
				p.terms[label] = append(p.terms[label], term{field, column})
			}
		}
	}
	return &source.FileSampler{File: file, Parse: p.parse, Warning: unmatched}, nil
}

func (p *rpcParser) parse(data []byte, t *metric.Table) (ok bool) {
	t.Reset(p.schema)
	p.sums.begin(t.Add(""))
	p.sums.malformed = false
	for line := range bytes.Lines(data) {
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
		source.SplitFields(fields[:], line)
		for _, term := range p.terms[string(label)] {
			if uint64(term.field) < count {
				p.sums.add(term.column, fields[term.field], 1)
			}
		}
	}
	return ok && !p.sums.malformed
}
