package store

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"strobe/internal/disk"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// runningSpans are the manifest's open spans, as encodeRunning gives them. On a large cluster they are nearly all of the file.
// Most uses of it need none of them, or one job's, so they stay encoded.
type runningSpans []byte

// encodeRunning returns a JSON array of groups, sorted by job, or nil for none.
func encodeRunning(spans []journal.Span) runningSpans {
	byJob := map[string][]journal.Span{}
	for _, span := range spans {
		byJob[span.Job()] = append(byJob[span.Job()], span)
	}
	var text []byte
	for _, job := range slices.Sorted(maps.Keys(byJob)) {
		groups, _ := json.Marshal(jobindex.GroupSpans(byJob[job])) // structs of strings and integers always marshal
		if text != nil {
			text, groups[0] = text[:len(text)-1], ','
		}
		text = append(text, groups...)
	}
	return text
}

// decodeRunning takes any JSON array of groups.
func decodeRunning(text []byte) ([]journal.Span, error) {
	var groups []jobindex.SpanGroup
	if err := json.Unmarshal(text, &groups); err != nil {
		return nil, err
	}
	return jobindex.UngroupSpans(groups)
}

// MarshalJSON implements json.Marshaler.
func (r runningSpans) MarshalJSON() ([]byte, error) { return r, nil }

// UnmarshalJSON implements json.Unmarshaler. The first release has the spans sorted by node.
func (r *runningSpans) UnmarshalJSON(text []byte) error {
	spans, err := decodeRunning(text)
	*r = encodeRunning(spans)
	return err
}

// byJob returns each job's groups, by its ID as JSON. It decodes nothing: within a string a quote has a backslash before
// it, so a key is found by a search, and only the cluster's name comes before the job's in a group.
func (r runningSpans) byJob() map[string][][]byte {
	const key = `"job":`
	var ids []string
	var starts []int
	for at := 0; ; {
		skipped := bytes.Index(r[at:], []byte(key))
		if skipped < 0 {
			break
		}
		starts = append(starts, max(0, bytes.LastIndexByte(r[:at+skipped], '{')))
		at += skipped + len(key)
		ids = append(ids, string(leadingString(r[at:])))
	}
	starts = append(starts, len(r))
	groups := map[string][][]byte{}
	for i, id := range ids {
		// A comma or the array's bracket follows each group.
		groups[id] = append(groups[id], bytes.TrimRight(r[starts[i]:starts[i+1]], ",]"))
	}
	return groups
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
		if err := json.Unmarshal([]byte(id), &job); err != nil {
			failed(err)
		}
		open[job] = func() []journal.Span {
			spans, err := decodeRunning(slices.Concat([]byte("["), bytes.Join(groups, []byte(",")), []byte("]")))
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
