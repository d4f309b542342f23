package jobindex

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"time"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/metric"
	"strobe/store/internal/journal"
)

// record is a line of the log. One of its fields is set.
type record struct {
	Groups     []SpanGroup        `json:"spans,omitempty"`
	Accounting *metric.Accounting `json:"accounting,omitempty"`
	// Scored has no report in the log. That follows in a line of its own, which lists never read.
	Scored   *metric.Scored `json:"scored,omitempty"`
	Report   *packedReport  `json:"report,omitempty"`
	Imported *imported      `json:"imported,omitempty"`
	Lost     []loss         `json:"lost,omitempty"`
	// Copy marks where a rewritten log's copy of the old records begins or ends.
	Copy string `json:"copy,omitempty"`

	// packed takes the place of Groups in a record that is not from the log: see spans. lastTick is set if they are open.
	packed   []journal.Span
	lastTick func(node string) metric.Time
}

type packedReport struct {
	Job   string      `json:"job"`
	Start metric.Time `json:"start"`
	At    metric.Time `json:"at"`
	Zstd  []byte      `json:"zstd"`
}

const checksumDigits = 8

var errChecksum = errors.New("its checksum is wrong")

func (r *record) appendLine(dst []byte) ([]byte, error) {
	line := *r
	if len(r.packed) > 0 {
		line.Groups = GroupSpans(r.packed)
	}
	text, err := json.Marshal(&line)
	if length := checksumDigits + len(text) + 2; cap(dst)-len(dst) < length {
		dst = slices.Grow(dst, len(dst)+length) // append alone would copy a segment's lines five times over
	}
	dst = fmt.Appendf(dst, "%08x ", crc32.ChecksumIEEE(text))
	return append(append(dst, text...), '\n'), err
}

func parseLine(line []byte) (*record, error) {
	if len(line) < checksumDigits+2 {
		return nil, errChecksum
	}
	text := line[checksumDigits+1 : len(line)-1]
	if sum, err := strconv.ParseUint(string(line[:checksumDigits]), 16, 32); err != nil || uint32(sum) != crc32.ChecksumIEEE(text) {
		return nil, errChecksum
	}
	return parseRecord(text)
}

// parseRecord takes the long texts of scores and reports as they are. Each is its record's last
// field, and reading it as JSON would be most of the cost of finding a job.
func parseRecord(text []byte) (r *record, err error) {
	r = &record{}
	if head, digest, found := cutLastField(text, `{"scored":`, `,"digest":`, `}}`); found {
		r.Scored = &metric.Scored{Digest: bytes.Clone(digest)}
		return r, fastjson.Unmarshal(head, r.Scored)
	}
	if head, packed, found := cutLastField(text, `{"report":`, `,"zstd":"`, `"}}`); found {
		r.Report = &packedReport{}
		r.Report.Zstd, err = base64.StdEncoding.AppendDecode(nil, packed)
		return r, errors.Join(err, fastjson.Unmarshal(head, r.Report))
	}
	if bytes.HasPrefix(text, []byte(`{"spans":`)) {
		r.Groups = make([]SpanGroup, 0, bytes.Count(text, []byte(`"job":`))) // they are too large to be grown into
	}
	if err := fastjson.Unmarshal(text, r); err != nil {
		return nil, err
	}
	return r, checkGroups(r.Groups)
}

// cutLastField returns an object without its last field, and that field's value. The key cannot be met
// within an earlier string, where quotes are escaped.
func cutLastField(text []byte, prefix, key, suffix string) (head, value []byte, found bool) {
	if !bytes.HasPrefix(text, []byte(prefix)) || !bytes.HasSuffix(text, []byte(suffix)) {
		return nil, nil, false
	}
	head, value, found = bytes.Cut(text[len(prefix):len(text)-len(suffix)], []byte(key))
	return append(slices.Clip(head), '}'), value, found
}

type kind uint8

const (
	kindNone kind = iota
	kindSpans
	kindAccounting
	kindScored
	kindReport
	kindImported
	kindLost
	kindCopy
)

// subject is what a record is about.
type subject struct {
	kind     kind
	names    []string
	nodes    []string
	from, to metric.Time
}

func (r *record) subject() subject {
	switch a, s := r.Accounting, r.Scored; {
	case r.spanCount() > 0:
		job, _ := r.firstSpan()
		about := subject{kind: kindSpans, names: []string{job}, nodes: make([]string, 0, r.spanCount()), from: metric.MaxTime}
		for span := range r.spans {
			about.nodes, about.from, about.to = append(about.nodes, span.Node), min(about.from, span.From), max(about.to, span.To)
			if earlier := span.Clock.Earlier; earlier != (metric.Period{}) {
				// A listing that meets the reports which this one replaces must meet this one too.
				about.from, about.to = min(about.from, earlier.From), max(about.to, earlier.To)
			}
			if isResumed(span) {
				about.from = min(about.from, max(0, span.From.Add(-resumeSlack)))
			}
		}
		return about
	case a != nil && a.OnlyAddsNames() && len(a.Aliases) == 0:
		// It does not say that the job is running, and so has no reach.
		return subject{kindAccounting, []string{a.Job}, nil, a.Start, a.End}
	case a != nil:
		return subject{kindAccounting, append([]string{a.Job}, a.Aliases...), a.Nodes, a.Start, min(reach(a), metric.MaxTime)}
	case s != nil:
		return subject{kindScored, []string{s.Job}, nil, s.Start, s.End}
	case r.Report != nil:
		return subject{kindReport, []string{r.Report.Job}, nil, r.Report.Start, r.Report.Start}
	case r.Imported != nil:
		return subject{kindImported, nil, r.Imported.Nodes, r.Imported.From, r.Imported.To}
	case len(r.Lost) > 0:
		return subject{kind: kindLost}
	case r.Copy != "":
		return subject{kind: kindCopy}
	}
	return subject{}
}

// The keys under which tables list records.
const (
	// keyImports has the records of imports, losses and rewrites, which are few.
	keyImports = iota
	// keyLong has the records that are too long to list under each of their days.
	keyLong
	keyDays
	keyNames = 1 << 63

	mostDays = 32
	// margin is the furthest that a record can be from all others of its run.
	margin = inferredSlack + time.Minute
)

func nameKey(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64() | keyNames
}

func dayKey(day journal.Day) uint64 { return keyDays + uint64(day) }

// appendEntries adds those of a record that lies at the given place.
func (r *record) appendEntries(entries []entry, position int64, length int) []entry {
	about := r.subject()
	from, to := max(0, about.from.Add(-margin)), min(metric.MaxTime, about.to.Add(margin))
	e := entry{position: position, length: uint32(length), kind: about.kind, from: minuteOf(from), to: minuteOf(to), lowNode: math.MaxUint32}
	for _, node := range about.nodes {
		e.lowNode, e.highNode = min(e.lowNode, nodeNumber(node)), max(e.highNode, nodeNumber(node))
	}
	list := func(key uint64) {
		e.key = key
		entries = append(entries, e)
	}
	for _, name := range about.names {
		list(nameKey(name))
		if task, isTask := metric.ParseTask(name); isTask && (about.kind == kindSpans || about.kind == kindAccounting) {
			list(arrayKey(task.Array))
		}
	}
	first, last := journal.DayOf(from), journal.DayOf(to)
	for _, key := range r.ownerKeys(first, last) {
		list(key)
	}
	switch {
	case about.kind == kindImported || about.kind == kindLost || about.kind == kindCopy:
		list(keyImports)
	case about.kind == kindReport || about.kind == kindNone:
	case last-first >= mostDays:
		list(keyLong)
		// A listing visits only days that have entries, and must visit the one on which a run starts.
		start := about.from
		if about.kind == kindSpans {
			_, start = r.firstSpan()
		}
		list(dayKey(journal.DayOf(start)))
		if about.to.Sub(start) > longestSpan { // only its end is believed
			list(dayKey(journal.DayOf(about.to)))
		}
	default:
		for day := first; day <= last; day++ {
			list(dayKey(day))
		}
	}
	return entries
}

const minute metric.Time = 60e6

func minuteOf(t metric.Time) uint32 { return uint32(t / minute) }

// nodeNumber reads the digits in a name as one number. A job's nodes tend to be
// neighbours, so the range of their numbers rules most other nodes out.
func nodeNumber(node string) (number uint32) {
	for _, c := range []byte(node) {
		if c >= '0' && c <= '9' {
			number = number*10 + uint32(c-'0')
		}
	}
	return number
}
