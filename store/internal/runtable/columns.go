package runtable

import (
	"encoding/binary"
	"math"
	"strings"

	"strobe/metric"
)

// Fields says which parts of a metric.Job are wanted, besides its ID, Start and End. The table has no others.
type Fields uint8

// The parts of a job.
const (
	// Owner is User and UID.
	Owner Fields = 1 << iota
	Account
	Partition
	// Program is Name and Application.
	Program
	// Identity is Cluster and Aliases.
	Identity
	State
	// Holding is what the job is billed by: Allocations, the suspensions, and the Node, From, To, CPUs and GPUs of its Spans.
	Holding

	AllFields = Holding<<1 - 1
)

// The columns that are not in textFields. Any other is a figure, under figurePrefix.
const (
	idColumn      = "id"
	startColumn   = "start"
	endColumn     = "end"
	aliasesColumn = "aliases"
	holdingColumn = "holding"
	// nodesColumn has the names that holdings refer to, and no value for each row.
	nodesColumn  = "nodes"
	figurePrefix = "figure:"
)

type textField struct {
	column string
	partOf Fields
	of     func(*metric.Job) *string
}

var textFields = [...]textField{
	{"user", Owner, func(j *metric.Job) *string { return &j.User }},
	{"uid", Owner, func(j *metric.Job) *string { return &j.UID }},
	{"account", Account, func(j *metric.Job) *string { return &j.Account }},
	{"partition", Partition, func(j *metric.Job) *string { return &j.Partition }},
	{"name", Program, func(j *metric.Job) *string { return &j.Name }},
	{"application", Program, func(j *metric.Job) *string { return &j.Application }},
	{"cluster", Identity, func(j *metric.Job) *string { return &j.Cluster }},
	{"state", State, func(j *metric.Job) *string { return &j.State }},
}

// numbers is a column of 8 bytes for each row.
type numbers []byte

func (n numbers) at(row int) uint64 { return binary.LittleEndian.Uint64(n[8*row:]) }

func (n numbers) with(value uint64) numbers { return binary.LittleEndian.AppendUint64(n, value) }

// textEncoder makes a column of the distinct texts, and the number of each row's.
type textEncoder struct {
	numberOf    map[string]uint32
	ends, codes []byte
	text        []byte
}

// number adds a text to the distinct ones, if it is new.
func (e *textEncoder) number(text string) uint32 {
	number, known := e.numberOf[text]
	if known {
		return number
	}
	if e.numberOf == nil {
		e.numberOf = map[string]uint32{}
	}
	number = uint32(len(e.numberOf))
	e.numberOf[text] = number
	e.text = append(e.text, text...)
	e.ends = binary.LittleEndian.AppendUint32(e.ends, uint32(len(e.text)))
	return number
}

func (e *textEncoder) add(text string) {
	e.codes = binary.LittleEndian.AppendUint32(e.codes, e.number(text))
}

func (e *textEncoder) bytes() []byte {
	data := binary.LittleEndian.AppendUint32(nil, uint32(len(e.numberOf)))
	return append(append(append(data, e.ends...), e.text...), e.codes...)
}

// texts is a column that a textEncoder made.
type texts struct {
	distinct []string
	codes    []byte
}

// parse keeps a part of data. The texts themselves are copied, so they outlast it.
func (t *texts) parse(data []byte) {
	count := int(binary.LittleEndian.Uint32(data))
	ends, rest := data[4:4+4*count], data[4+4*count:]
	t.distinct, t.codes = t.distinct[:0], nil
	if count == 0 {
		return
	}
	all := string(rest[:binary.LittleEndian.Uint32(ends[len(ends)-4:])])
	for start := uint32(0); len(ends) > 0; ends = ends[4:] {
		end := binary.LittleEndian.Uint32(ends)
		t.distinct = append(t.distinct, all[start:end])
		start = end
	}
	t.codes = rest[len(all):]
}

func (t *texts) at(row int) string { return t.distinct[binary.LittleEndian.Uint32(t.codes[4*row:])] }

// No ID has a blank.
func joinAliases(aliases []string) string { return strings.Join(aliases, " ") }

func appendAliases(aliases []string, joined string) []string {
	for joined != "" {
		var alias string
		alias, joined, _ = strings.Cut(joined, " ")
		aliases = append(aliases, alias)
	}
	return aliases
}

// appendHolding writes varints. Periods are relative to the job's own, which they mostly are.
func appendHolding(data []byte, job *metric.Job, nodes *textEncoder) []byte {
	integer := func(n int) { data = binary.AppendVarint(data, int64(n)) }
	float := func(x float64) { data = binary.LittleEndian.AppendUint64(data, math.Float64bits(x)) }
	period := func(from, to metric.Time) {
		data = binary.AppendVarint(binary.AppendVarint(data, int64(from-job.Start)), int64(to-job.End))
	}
	integer(len(job.Spans))
	for i := range job.Spans {
		span := &job.Spans[i]
		integer(int(nodes.number(span.Node)))
		period(span.From, span.To)
		integer(span.CPUs)
		integer(span.GPUs)
	}
	integer(len(job.Allocations))
	for _, a := range job.Allocations {
		period(a.From, a.To)
		float(a.RunningSeconds)
		integer(a.Nodes)
		integer(a.CPUs)
		integer(a.GPUs)
		if a.NoGPUs {
			integer(1)
		} else {
			integer(0)
		}
	}
	integer(len(job.Suspensions))
	for _, p := range job.Suspensions {
		period(p.From, p.To)
	}
	float(job.UndatedSuspendedSeconds)
	return data
}

// holdings is what is left to read of that column.
type holdings struct {
	data []byte
	at   int
}

func (h *holdings) integer() int64 {
	// Most are a single byte, which is the number in zigzag form.
	if b := int64(h.data[h.at]); b < 0x80 {
		h.at++
		return b>>1 ^ -(b & 1)
	}
	n, length := binary.Varint(h.data[h.at:])
	h.at += length
	return n
}

func (h *holdings) float() float64 {
	h.at += 8
	return math.Float64frombits(binary.LittleEndian.Uint64(h.data[h.at-8:]))
}

func (h *holdings) period(job *metric.Job) metric.Period {
	return metric.Period{From: job.Start + metric.Time(h.integer()), To: job.End + metric.Time(h.integer())}
}

// next reads one into a job that has its times, and reuses its slices.
func (h *holdings) next(job *metric.Job, nodes []string) {
	job.Spans = resized(job.Spans, h.integer())
	for i := range job.Spans {
		span := &job.Spans[i]
		span.Node = nodes[h.integer()]
		held := h.period(job)
		span.From, span.To, span.CPUs, span.GPUs = held.From, held.To, int(h.integer()), int(h.integer())
	}
	job.Allocations = resized(job.Allocations, h.integer())
	for i := range job.Allocations {
		job.Allocations[i] = metric.Allocation{
			Period: h.period(job), RunningSeconds: h.float(), Nodes: int(h.integer()), CPUs: int(h.integer()), GPUs: int(h.integer()),
			NoGPUs: h.integer() != 0,
		}
	}
	job.Suspensions = resized(job.Suspensions, h.integer())
	for i := range job.Suspensions {
		job.Suspensions[i] = h.period(job)
	}
	job.UndatedSuspendedSeconds = h.float()
}

func resized[S ~[]E, E any](s S, length int64) S {
	if int(length) > cap(s) {
		return make(S, length)
	}
	return s[:length]
}
