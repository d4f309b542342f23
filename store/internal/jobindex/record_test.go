package jobindex

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	fastjson "github.com/segmentio/encoding/json"
	"pgregory.net/rapid"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestScoresAndReportsAreReadAsTheyWereWritten(t *testing.T) {
	const tricky = `,"digest":,"zstd":"}}`
	for _, written := range []*record{
		{Scored: &metric.Scored{Cluster: tricky, Job: "7", Start: at(1), End: at(2), At: at(3), Basis: "b", Digest: []byte(`{"a":{"digest":1,"digest":{}}}`)}},
		{Scored: &metric.Scored{Job: "7", Digest: []byte("null")}},
		{Report: &packedReport{Job: tricky, Start: at(1), At: at(3), Zstd: []byte{0, 255, 7, 9}}},
		{Report: &packedReport{Job: "7"}},
	} {
		line, err := written.appendLine(nil)
		must(t, err)
		if read, err := parseLine(line); err != nil || !reflect.DeepEqual(read, written) {
			t.Errorf("%s is read as %+v: %v", line, read, err)
		}
	}
}

func TestSpansThatAreAlikeAreWrittenOnce(t *testing.T) {
	var c Changes
	for i := range 100 {
		c.Spans = append(c.Spans, span(fmt.Sprint("n", i), float64(100-i), float64(200+i%7), func(s *metric.Span) { s.CPUs = i % 2 }))
	}
	line, err := c.records()[0].appendLine(nil)
	must(t, err)
	read, err := parseLine(line)
	must(t, err)
	got := changesOf(map[int64]*record{0: read}).Spans
	slices.SortStableFunc(c.Spans, func(a, b metric.Span) int { return a.CPUs - b.CPUs })
	if len(read.Groups) != 2 || !slices.Equal(got, c.Spans) {
		t.Errorf("%s is read as %+v", line, got)
	}
	if _, err := parseRecord([]byte(`{"spans":[{"job":"1","other_nodes":["n2"],"other_times_us":[0]}]}`)); err == nil {
		t.Error("a node with no end is accepted")
	}
}

func TestRecordsAreParsedAsTheStandardLibraryWould(t *testing.T) {
	testenv.CheckDecoder(t, func() any { return new(record) }, fastjson.Unmarshal)
	rapid.Check(t, func(t *rapid.T) {
		written := record{Accounting: new(rapid.Make[metric.Accounting]().Draw(t, "accounting"))}
		a := written.Accounting
		for _, moment := range []*metric.Time{&a.Submit, &a.Start, &a.End, &a.Replaces.From, &a.Replaces.To} {
			*moment &= 1<<50 - 1
		}
		for i := range a.Steps {
			a.Steps[i].Start, a.Steps[i].End = at(1), at(2.5)
		}
		group := rapid.Make[SpanGroup]().Draw(t, "spans")
		group.From, group.To, group.Clock.Earlier, group.OtherTimes = at(1), at(2), metric.Period{To: at(3)}, make([]int64, 2*len(group.OtherNodes))
		for _, r := range []record{written, {Groups: []SpanGroup{group}}} {
			var want record
			text, err := json.Marshal(&r)
			err = errors.Join(err, json.Unmarshal(text, &want))
			if got, parseErr := parseRecord(text); err != nil || parseErr != nil || !reflect.DeepEqual(got, &want) {
				t.Fatalf("%s is read as %+v: %v, %v", text, got, err, parseErr)
			}
		}
	})
}
