package basic

import (
	"bytes"
	"slices"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

func netdev() source.Definition {
	return source.Definition{
		Name:        "netdev",
		Help:        "Network interfaces, from /proc/net/dev. RDMA traffic bypasses these counters.",
		Instance:    "the interface: `eth0`",
		NeverBlocks: true,
		Metrics: []metric.Metric{
			source.Counter("rx", "bytes", "Bytes received"),
			source.Counter("rx", "packets", "Packets received"),
			source.Counter("rx", "errors", "Bad packets received"),
			source.Counter("rx_dropped", "packets", "Packets received but not processed"),
			source.Counter("rx_fifo", "errors", "Receive queue overruns"),
			source.Counter("rx_frame", "errors", "Packets with a bad length, checksum or alignment"),
			source.Counter("rx_compressed", "packets", "Compressed packets received"),
			source.Counter("rx_multicast", "packets", "Multicast packets received"),
			source.Counter("tx", "bytes", "Bytes sent"),
			source.Counter("tx", "packets", "Packets sent"),
			source.Counter("tx", "errors", "Failures to send"),
			source.Counter("tx_dropped", "packets", "Packets dropped before sending"),
			source.Counter("tx_fifo", "errors", "Send queue underruns"),
			source.Counter("tx_collision", "events", "Collisions while sending"),
			source.Counter("tx_carrier", "errors", "Losses of carrier while sending"),
			source.Counter("tx_compressed", "packets", "Compressed packets sent"),
		},
		New: fromFile(source.OpenTableFile, "proc/net/dev", netdevParser),
	}
}

func netdevParser(schema *metric.Schema, filter source.Filter) source.Parser {
	scales := slices.Repeat([]uint64{1}, len(schema.Metrics))
	return func(data []byte, t *metric.Table) bool {
		t.Reset(schema)
		ok := len(data) > 0
		for len(data) > 0 {
			var line []byte
			line, data = source.NextLine(data)
			// Old kernels put no blank after the colon, and allow one in the name.
			colon := lastColon(line)
			if colon < 0 {
				isHeading := bytes.IndexByte(line, '|') >= 0
				ok = ok && (isHeading || len(bytes.TrimSpace(line)) == 0)
				continue
			}
			if name, _ := source.NextField(line[:colon]); len(name) == 0 {
				ok = false
			} else if filter.KeepsBytes(name) {
				row := t.AddBytes(name)
				count, good := source.SetFields(row, line[colon+1:], scales)
				if count < len(scales) {
					// There is no telling which field is missing.
					good = false
					clear(row.Known)
				}
				ok = ok && good
			}
		}
		return ok
	}
}

// lastColon searches forward, since the colon is near the start, and only that search is vectorized.
func lastColon(line []byte) int {
	last := -1
	for {
		distance := bytes.IndexByte(line[last+1:], ':')
		if distance < 0 {
			return last
		}
		last += 1 + distance
	}
}
