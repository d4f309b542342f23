package mounts

import (
	"bytes"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// The fields of an operation's line.
const (
	opRequests = iota
	opTransmissions
	opTimeouts
	opBytesSent
	opBytesReceived
	opQueueTime
	opRoundTripTime
	opTotalTime
	opErrors // since Linux 5.3
	opFields
)

// The fields of the "bytes:" line.
const (
	bufferedRead = iota
	bufferedWrite
	directRead
	directWrite
	serverRead
	serverWrite
	bytesFields
)

// term says that a field of some line is added to a column.
type term struct{ field, column int }

// nfsLayout declares the columns of the nfs set, and the lines that fill them.
type nfsLayout struct {
	metrics        []metric.Metric
	bytes          []term
	anyOperation   []term
	byOperation    map[string][]term
	connectsColumn int
}

// column is not inlined, for the reason that source.Counter is not.
//
//go:noinline
func (l *nfsLayout) column(stem, unit, help string, fields ...int) []term {
	var terms []term
	for _, field := range fields {
		terms = append(terms, term{field, len(l.metrics)})
	}
	l.metrics = append(l.metrics, source.Counter(stem, unit, help))
	return terms
}

// scale converts the kernel's milliseconds.
func (l *nfsLayout) scale(column int) uint64 {
	if l.metrics[column].Unit == "us" {
		return source.MicrosPerMilli
	}
	return 1
}

func newNFSLayout() *nfsLayout {
	l := &nfsLayout{byOperation: map[string][]term{}}
	ofBytes := func(stem, help string, fields ...int) {
		l.bytes = append(l.bytes, l.column(stem, "bytes", help, fields...)...)
	}
	ofBytes("read", "Bytes that applications read, cache hits included", bufferedRead, directRead)
	ofBytes("write", "Bytes that applications wrote", bufferedWrite, directWrite)
	ofBytes("direct_read", "The part of read_bytes that used O_DIRECT", directRead)
	ofBytes("direct_write", "The part of write_bytes that used O_DIRECT", directWrite)
	ofBytes("server_read", "File data fetched from the server", serverRead)
	ofBytes("server_write", "File data sent to the server", serverWrite)

	ofAll := func(stem, unit, help string, field int) {
		l.anyOperation = append(l.anyOperation, l.column(stem, unit, help, field)...)
	}
	ofAll("rpc", "ops", "Requests of any kind completed", opRequests)
	ofAll("rpc", "transmissions", "Times that those were sent; any excess over rpc_ops is retransmissions", opTransmissions)
	ofAll("rpc", "timeouts", "Major timeouts, logged as \"server not responding\"", opTimeouts)
	ofAll("rpc", "errors", "Requests that ended in an error, such as a missing file; needs Linux 5.3", opErrors)
	ofAll("rpc_tx", "bytes", "Bytes sent, with RPC headers", opBytesSent)
	ofAll("rpc_rx", "bytes", "Bytes received, with RPC headers", opBytesReceived)
	ofAll("rpc_time", "us", "Time spent in rpc_ops, queueing included, summed over them", opTotalTime)
	ofAll("rpc_round_trip_time", "us", "The part of rpc_time_us spent waiting for the server", opRoundTripTime)

	for _, p := range procedures {
		terms := l.column(p.stem, "ops", p.help, opRequests)
		terms = append(terms, l.column(p.stem+"_time", "us", "Time spent in "+p.stem+"_ops, summed over them", opTotalTime)...)
		for _, name := range p.names {
			l.byOperation[name] = terms
		}
	}
	l.connectsColumn = len(l.metrics)
	l.column("", "connects", "Connections made to the server, which its other mounts may share; null over UDP")
	return l
}

// mountstatsParser reads /proc/PID/mountstats: a "device" line for each mount,
// and after that of an NFS mount, its statistics.
type mountstatsParser struct {
	layout *nfsLayout
	// rowFor returns the row for a mount point as it is printed, or nil to skip it.
	rowFor func(point []byte) *metric.Row
	sums   sums

	inMount, inOperations bool
}

func (p *mountstatsParser) begin() { p.sums.malformed, p.inMount, p.inOperations = false, false, false }

func (p *mountstatsParser) consume(data []byte) (more bool) {
	for line := range bytes.Lines(data) {
		key, rest := source.NextField(line)
		switch {
		case len(key) == 0:
		case line[0] > ' ' && (!p.inOperations || !bytes.HasSuffix(key, []byte(":"))):
			p.inMount, p.inOperations = p.beginMount(line), false
		case !p.inMount:
		case p.inOperations:
			p.addOperation(key, rest)
		case string(key) == "per-op":
			p.inOperations = true
		case string(key) == "bytes:":
			var fields [bytesFields][]byte
			source.SplitFields(fields[:], rest)
			p.add(p.layout.bytes, fields[:])
		case string(key) == "xprt:":
			// There is a line for each connection: protocol, port, binds, connects.
			var fields [4][]byte
			source.SplitFields(fields[:], rest)
			if string(fields[0]) != "udp" {
				p.sums.add(p.layout.connectsColumn, fields[3], 1)
			}
		}
	}
	return true
}

// beginMount reports whether line starts an NFS mount that is wanted.
func (p *mountstatsParser) beginMount(line []byte) bool {
	_, rest, _ := bytes.Cut(line, []byte(" mounted on "))
	point, rest, found := bytes.Cut(rest, []byte(" with fstype "))
	if !found {
		p.sums.malformed = true
		return false
	}
	if fsType, _ := source.NextField(rest); !isNFS(string(fsType)) {
		return false
	}
	row := p.rowFor(point)
	if row != nil {
		p.sums.begin(row)
	}
	return row != nil
}

func isNFS(fsType string) bool { return fsType == "nfs" || fsType == "nfs4" }

func (p *mountstatsParser) addOperation(key, rest []byte) {
	var fields [opFields][]byte
	source.SplitFields(fields[:], rest)
	p.add(p.layout.byOperation[string(bytes.TrimSuffix(key, []byte(":")))], fields[:])
	p.add(p.layout.anyOperation, fields[:])
}

func (p *mountstatsParser) add(terms []term, fields [][]byte) {
	for _, t := range terms {
		if t.field != opErrors || len(fields[t.field]) > 0 {
			p.sums.add(t.column, fields[t.field], p.layout.scale(t.column))
		}
	}
}
