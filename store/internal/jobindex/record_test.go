package jobindex

import (
	"reflect"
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
