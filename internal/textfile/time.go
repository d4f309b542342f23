package textfile

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
)

// ParseTime reads ISO 8601 in its usual spellings, or a count since the Unix epoch.
// zone applies to a time that names none, which is refused if zone is nil.
func ParseTime(field string, zone *time.Location) (metric.Time, error) {
	first, last, err := ParseTimes(field, zone)
	if err == nil && first != last {
		err = clockChange(field, zone)
	}
	return first, err
}

// ParseTimes is like ParseTime, but returns both meanings of a time that the clocks showed twice.
func ParseTimes(field string, zone *time.Location) (first, last metric.Time, err error) {
	first, local, err := parseAnyTime(field)
	last = first
	if err == nil && local {
		first, last, err = inZone(field, time.UnixMicro(int64(first)).UTC(), zone)
	}
	if err == nil && (!first.Valid() || !last.Valid()) {
		err = fmt.Errorf("time %.60q is not between 1970 and 9999", field)
	}
	return first, last, err
}

// parseAnyTime reads a time with no zone as if it were in UTC, and says so.
func parseAnyTime(field string) (at metric.Time, local bool, err error) {
	if t, err := time.Parse(time.RFC3339Nano, field); err == nil {
		return metric.TimeOf(t), false, nil
	}
	if whole, fraction, _ := strings.Cut(strings.Replace(field, ",", ".", 1), "."); IsDigits(whole) && IsDigits(fraction+"0") {
		at, err = parseEpoch(field, whole, fraction)
		return at, false, err
	}
	text := strings.ToUpper(field)
	// With fewer digits, a spreadsheet has rounded the seconds away.
	if digits, ok := strings.CutSuffix(strings.Replace(text, "E+9", "E+09", 1), "E+09"); ok && len(digits) > 10 && digits[1] == '.' && IsDigits(digits[:1]+digits[2:]) {
		at, err = parseEpoch(field, digits[:1]+digits[2:11], digits[11:])
		return at, false, err
	}
	if len(text) > len(time.DateOnly) {
		text = strings.ReplaceAll(text[:10], "/", "-") + "T" + strings.ReplaceAll(strings.TrimPrefix(text[10:], "T"), " ", "")
	}
	text = strings.Replace(strings.Replace(text, "UTC", "Z", 1), "GMT", "Z", 1)
	for _, wall := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		for _, offset := range []string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(wall+offset, text); err == nil {
				return metric.TimeOf(t), false, nil
			}
		}
		if t, err := time.Parse(wall, text); err == nil {
			return metric.TimeOf(t), true, nil
		}
	}
	return 0, false, fmt.Errorf("time %.60q is neither like 2026-01-31T14:05:00Z nor a count since the Unix epoch", field)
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

// inZone returns the first and last instant at which the clocks of a zone showed wall.
func inZone(field string, wall time.Time, zone *time.Location) (first, last metric.Time, err error) {
	if zone == nil {
		return 0, 0, fmt.Errorf("time %q has no zone; give one with --timezone, such as UTC or Europe/Berlin", field)
	}
	var found []time.Time
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(near).In(zone).Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := candidate.In(zone).Zone(); actual == offset {
			found = append(found, candidate)
		}
	}
	if len(found) == 0 {
		return 0, 0, clockChange(field, zone)
	}
	return metric.TimeOf(found[0]), metric.TimeOf(found[len(found)-1]), nil
}

func clockChange(field string, zone *time.Location) error {
	return fmt.Errorf("time %q occurs twice or never in %s, as the clocks changed; write it with its offset from UTC", field, zone)
}
