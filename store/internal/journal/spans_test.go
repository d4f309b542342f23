package journal

import (
	"fmt"
	"slices"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestSpansAreReadAsTheyWereWrittenInEitherItem(t *testing.T) {
	var e Encoder
	var want []metric.Span
	// Each job has three nodes, and there are more jobs than the parser remembers.
	for i := range 1000 {
		span := metric.Span{
			Job: fmt.Sprint(1 + i/3), Node: fmt.Sprint("n", i), From: metric.Time(i), To: metric.MaxTime - metric.Time(i), Open: i%5 > 0,
			User: `a"<b`, Clock: metric.ClockSteps{Count: 1, TotalMicros: -5, Earlier: metric.Period{From: 7, To: 9}},
		}
		if i%7 == 0 {
			e.addJSON(itemSpan, span)
		} else {
			e.AddSpan(span)
		}
		want = append(want, span)
	}
	record, _ := e.TakeRecord(nil)
	if got := UnpackSpans(testenv.Must(parseWhole(record)).Spans); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
