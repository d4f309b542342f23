package ldms

import (
	"fmt"
	"strings"
	"testing"

	"strobe/metric"
)

func TestALongPeriodIsWrittenInPartsWithEachRowOnce(t *testing.T) {
	// Rows a microsecond apart make each minute seem large.
	schema := &metric.Schema{Set: "cpu", Metrics: []metric.Metric{{Name: "user_ms", Kind: metric.Counter}}}
	times := map[string][]metric.Time{"all": {60e6, 60e6 + 1, 120e6 - 1, 120e6}, "cpu1": {120e6}}
	var out strings.Builder
	passes := 0
	err := Write(&out, schema, func(from, to metric.Time, visit func(*metric.Series, int) error) error {
		passes++
		for _, instance := range []string{"all", "cpu1"} {
			s := &metric.Series{Schema: schema, Node: "n1", Instance: instance, Times: times[instance], Columns: make([]metric.Vector, 1)}
			s.Columns[0].Reset(s.Len())
			for i, at := range s.Times {
				s.Offsets, s.Jobs = append(s.Offsets, metric.NoOffset), append(s.Jobs, "")
				s.Columns[0].Set(i, metric.UintValue(uint64(10+5*i)))
				if from <= at && at <= to {
					if err := visit(s, i); err != nil {
						return fmt.Errorf("row %d: %w", i, err)
					}
				}
			}
		}
		return nil
	})
	const want = `#Time,Time_usec,ProducerName,component_id,job_id,app_id,cpu_enabled,user,per_core_cpu_enabled0,per_core_cpu_enabled1,per_core_user0,per_core_user1
60.000000,0,n1,0,0,0,1,1,0,0,0,0
60.000001,1,n1,0,0,0,1,1.5,0,0,0,0
119.999999,999999,n1,0,0,0,1,2,0,0,0,0
120.000000,0,n1,0,0,0,1,2.5,0,1,0,1
`
	if err != nil || out.String() != want || passes != 3 {
		t.Errorf("%v, %d passes:\n%s", err, passes, &out)
	}
}
