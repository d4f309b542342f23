package csvin

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
)

// parseTime reads ISO 8601 in its usual spellings, or a count since the Unix epoch.
func parseTime(field string, zone *time.Location) (metric.Time, error) {
	at, err := parseAnyTime(field, zone)
	if err == nil && !at.Valid() {
		err = fmt.Errorf("time %.60q is not between 1970 and 9999", field)
	}
	return at, err
}

func parseAnyTime(field string, zone *time.Location) (metric.Time, error) {
	if t, err := time.Parse(time.RFC3339Nano, field); err == nil {
		return metric.TimeOf(t), nil
	}
	if whole, fraction, _ := strings.Cut(strings.Replace(field, ",", ".", 1), "."); isDigits(whole) && isDigits(fraction+"0") {
		return parseEpoch(field, whole, fraction)
	}
	text := strings.ToUpper(field)
	if len(text) > len(time.DateOnly) {
		text = strings.ReplaceAll(text[:10], "/", "-") + "T" + strings.ReplaceAll(strings.TrimPrefix(text[10:], "T"), " ", "")
	}
	text = strings.Replace(strings.Replace(text, "UTC", "Z", 1), "GMT", "Z", 1)
	for _, local := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(local+offset, text); err == nil {
				return metric.TimeOf(t), nil
			}
		}
		if t, err := time.Parse(local, text); err == nil {
			return inZone(field, t, zone)
		}
	}
	return 0, fmt.Errorf("time %.60q is neither like 2026-01-31T14:05:00Z nor a count since the Unix epoch", field)
}

// parseEpoch tells the unit from the number of digits, which works from 2001 to
// 2286. Other lengths are more likely dates, as 20260131140500 is.
func parseEpoch(field, whole, fraction string) (metric.Time, error) {
	const secondDigits = 10
	if finer := len(whole) - secondDigits; finer < 0 || finer > 9 || finer%3 != 0 {
		return 0, fmt.Errorf("time %.60q is not a plausible count of seconds, or their fractions, since the Unix epoch", field)
	}
	digits := (whole + fraction + "000000")[:secondDigits+6]
	micros, err := strconv.ParseInt(digits, 10, 64)
	return metric.Time(micros), err
}

// inZone returns the one instant at which the clocks of a zone showed wall.
func inZone(field string, wall time.Time, zone *time.Location) (metric.Time, error) {
	if zone == nil {
		return 0, fmt.Errorf("time %q has no zone; give one with --timezone, such as UTC or Europe/Berlin", field)
	}
	var found []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := candidate.In(zone).Zone(); actual == offset {
			found = append(found, candidate)
		}
	}
	if len(found) == 0 || !found[0].Equal(found[len(found)-1]) {
		return 0, fmt.Errorf("time %q occurs twice or never in %s, as the clocks changed; write it with its offset from UTC", field, zone)
	}
	return metric.TimeOf(found[0]), nil
}
