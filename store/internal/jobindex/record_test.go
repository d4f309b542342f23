package jobindex

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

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
