package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"slices"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// runningSpans are the manifest's open spans, as encodeRunning gives them. On a large cluster they are nearly all of the file.
// Most uses of it need none of them, or one job's, so they stay encoded.
type runningSpans []byte

// spanGroup is a span, and those that differ from it only in the node and the times.
type spanGroup struct {
	metric.Span
	OtherNodes []string `json:"other_nodes,omitempty"`
	// OtherTimes has two for each: how much later it begins, and how much later it ends.
	OtherTimes []int64 `json:"other_times_us,omitempty"`
}

// encodeRunning returns a JSON array of spanGroups, sorted by job, or nil for none. It reorders the spans.
func encodeRunning(spans []journal.Span) runningSpans {
	if len(spans) == 0 {
		return nil
	}
	jobindex.SortOpen(spans)
	text := []byte{'['}
	for len(spans) > 0 {
		first := spans[0]
		g := spanGroup{Span: first.Unpack()}
		for spans = spans[1:]; len(spans) > 0 && spans[0].IsLike(first); spans = spans[1:] {
			g.OtherNodes = append(g.OtherNodes, spans[0].Node)
			g.OtherTimes = append(g.OtherTimes, int64(spans[0].From-first.From), int64(spans[0].To-first.To))
		}
		group, _ := json.Marshal(&g) // structs of strings and integers always marshal
		text = append(append(text, group...), ',')
	}
	text[len(text)-1] = ']'
	return text
}

// decodeRunning takes any JSON array of spanGroups.
func decodeRunning(text []byte) (spans []journal.Span, _ error) {
	var groups []spanGroup
	if err := json.Unmarshal(text, &groups); err != nil {
		return nil, err
	}
	for i := range groups {
		g := &groups[i]
		if len(g.OtherTimes) != 2*len(g.OtherNodes) {
			return nil, errors.New("a running job's nodes and times do not match")
		}
		span := journal.PackSpan(g.Span)
		spans = append(slices.Grow(spans, 1+len(g.OtherNodes)), span)
		for j, node := range g.OtherNodes {
			span.Node, span.From, span.To = node, g.From+metric.Time(g.OtherTimes[2*j]), g.To+metric.Time(g.OtherTimes[2*j+1])
			spans = append(spans, span)
		}
	}
	return spans, nil
}

// MarshalJSON implements json.Marshaler.
func (r runningSpans) MarshalJSON() ([]byte, error) { return r, nil }

// UnmarshalJSON implements json.Unmarshaler. The first release has a group for each span, sorted by node.
func (r *runningSpans) UnmarshalJSON(text []byte) error {
	spans, err := decodeRunning(text)
	*r = encodeRunning(spans)
	return err
}

// byJob yields each job's ID as JSON, and its groups with commas between them. It decodes nothing: within a string a quote
// has a backslash before it, so a key is found by a search, and only the cluster's name comes before the job's in a group.
func (r runningSpans) byJob() iter.Seq2[[]byte, []byte] {
	return func(yield func(id, groups []byte) bool) {
		var job []byte
		var start, at int
		for {
			skipped := bytes.Index(r[at:], []byte(`"job":`))
			if skipped < 0 {
				break
			}
			at += skipped + len(`"job":`)
			id := leadingString(r[at:])
			if bytes.Equal(id, job) {
				continue
			}
			next := max(1, bytes.LastIndexByte(r[:at], '{'))
			if job != nil && !yield(job, r[start:max(start, next-1)]) {
				return
			}
			job, start = id, next
		}
		if job != nil {
			yield(job, r[start:len(r)-1])
		}
	}
}

// leadingString returns the JSON string with which a text begins.
func leadingString(text []byte) []byte {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[:i+1]
		}
	}
	return text
}

// openSpans decodes all of Running.
func (m *manifest) openSpans(dir disk.Dir) ([]journal.Span, error) {
	if len(m.Running) == 0 {
		return nil, nil
	}
	spans, err := decodeRunning(m.Running)
	if err != nil {
		return nil, errDamagedManifest(dir, err)
	}
	return spans, nil
}

// liveSpans returns Running, of which a job's part is decoded when it is first needed. A part that cannot be is left out.
func (m *manifest) liveSpans(failed func(error)) jobindex.LiveSpans {
	open := map[string]func() []journal.Span{}
	for id, groups := range m.Running.byJob() {
		var job string
		if err := json.Unmarshal(id, &job); err != nil {
			failed(err)
		}
		open[job] = func() []journal.Span {
			spans, err := decodeRunning(slices.Concat([]byte("["), groups, []byte("]")))
			if err != nil {
				failed(err)
			}
			return spans
		}
	}
	return jobindex.NewLiveSpans(open)
}

func errDamagedManifest(dir disk.Dir, cause error) error {
	return damage.Errorf(dir, "%s is damaged: %w", dir.Path(manifestName), cause)
}
