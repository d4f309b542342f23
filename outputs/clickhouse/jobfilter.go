package clickhouse

import (
	"fmt"
	"strings"

	"strobe/metric"
	"strobe/store"
)

// listingSQL selects the names of the jobs that may overlap a period and pass the filters, each with
// its earliest time. It may select too many: the store's own rules decide, once the records are merged.
func listingSQL(table string, from, to metric.Time, filters []store.JobFilter) string {
	inPeriod := fmt.Sprintf("first_time <= %d AND last_time >= %d", to, from)
	var conditions []string
	for _, filter := range filters {
		condition := recordCondition(filter)
		if condition == "" {
			continue
		}
		// A job with aliases may meet the first condition under one of its names, and the next under another.
		if len(conditions) > 0 {
			condition += " OR position(record, " + literal(`"aliases":`) + ") > 0"
		}
		conditions = append(conditions, "max("+condition+") = 1")
	}
	where := ""
	if len(conditions) == 0 {
		conditions = []string{"max(" + inPeriod + ") = 1"}
	} else {
		// This spares the server the records of other periods.
		where = fmt.Sprintf("WHERE name GLOBAL IN (SELECT name FROM %s WHERE %s)", table, inPeriod)
	}
	return fmt.Sprintf("(SELECT name, min(first_time) AS earliest FROM %s %s GROUP BY name HAVING %s) ORDER BY earliest",
		table, where, strings.Join(conditions, " AND "))
}

// recordCondition holds for a record that has one of a filter's texts. It is empty if there
// are none, or so many that the search would be slow or the statement too long.
func recordCondition(filter store.JobFilter) string {
	const mostTexts, mostBytes = 256, 24 << 10
	var tests []string
	for _, text := range filter.Texts {
		inJSON := marshal(text)
		if filter.Substring {
			// Go and the server agree on the case of ASCII letters only, so a record with others always passes.
			tests = append(tests, "positionCaseInsensitive(record, "+literal(inJSON[1:len(inJSON)-1])+") > 0 OR length(record) != lengthUTF8(record)")
		} else {
			tests = append(tests, "position(record, "+literal(inJSON)+") > 0")
		}
	}
	condition := strings.Join(tests, " OR ")
	if len(tests) > mostTexts || len(condition) > mostBytes {
		return ""
	}
	return condition
}
