package csvin

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"strobe/internal/textfile"
	"strobe/metric"
)

const decimalAdvice = "say which mark the file has with --decimal=comma or --decimal=point"

var errNotNumber = errors.New("is not a number")

func isNull(field string) bool {
	if field == "" || field[0] >= '0' && field[0] <= '9' {
		return field == ""
	}
	for _, word := range [...]string{"null", "nan", "na", "n/a", "#n/a", "<na>", "none", "-", `\N`} {
		if strings.EqualFold(field, word) {
			return true
		}
	}
	return false
}

// sighting is a value and its line, kept for a message.
type sighting struct {
	field string
	line  int
}

// numbers reads the numbers of one file, which has one decimal mark. Until a number
// shows which, the mark in "1.234" or "1,234" is taken for it, and the file is
// refused if that turns out wrong or stays in doubt.
type numbers struct {
	// mark is 0 while unknown. shown has no field if the user gave it.
	mark  byte
	shown sighting

	guess   byte
	guessed sighting
}

// parse returns an integer wherever the text is one, however it is written.
func (n *numbers) parse(field string, line int) (metric.Value, error) {
	if textfile.IsDigits(field) {
		if x, err := strconv.ParseUint(field, 10, 64); err == nil {
			return metric.UintValue(x), nil
		}
	}
	text := strings.Map(plainRune, textfile.Field(field))
	mark, sure := markOf(text)
	given := n.mark != 0 && n.shown.field == ""
	if given || n.mark != 0 && !sure {
		mark = n.mark
	}
	value, ok := parseWithMark(text, mark)
	switch {
	case !ok && given && strings.Trim(text, "0123456789+-.,") == "":
		return value, fmt.Errorf("%.60q is not a number with the decimal mark %q", field, mark)
	case !ok:
		return value, fmt.Errorf("%.60q %w", field, errNotNumber)
	case mark == 0 || mark == n.mark:
	case n.mark != 0:
		return value, fmt.Errorf("%.60q has another decimal mark than %.60q in line %d; %s", field, n.shown.field, n.shown.line, decimalAdvice)
	case n.guess != 0 && n.guess != mark:
		return value, n.doubt()
	case sure:
		n.mark, n.shown = mark, sighting{field, line}
	case n.guess == 0:
		n.guess, n.guessed = mark, sighting{field, line}
	}
	return value, nil
}

// finish reports a guess that nothing bore out. A point needs no proof, except
// between semicolons, which go with decimal commas.
func (n *numbers) finish(delimiter byte) error {
	if n.mark == 0 && (n.guess == ',' || n.guess == '.' && delimiter == ';') {
		return n.doubt()
	}
	return nil
}

func (n *numbers) doubt() error {
	return textfile.AtLine(n.guessed.line, fmt.Errorf("%.60q may have decimals or thousands; %s", n.guessed.field, decimalAdvice))
}

// plainRune makes every grouping mark that cannot be a decimal one an underscore.
func plainRune(r rune) rune {
	switch r {
	case ' ', '\u00a0', '\u202f', '\'', '’':
		return '_'
	case '−':
		return '-'
	}
	return r
}

// markOf returns the decimal mark that a number suggests, or 0.
func markOf(text string) (mark byte, sure bool) {
	commas, points := strings.Count(text, ","), strings.Count(text, ".")
	last := strings.LastIndexAny(text, ",.")
	switch {
	case last < 0:
		return 0, false
	case commas+points == 1:
		return text[last], strings.Contains(text, "_") || len(text)-last != 4 || !textfile.IsDigits(text[last+1:]) || !isGrouped(text[:last])
	case commas == 0:
		return ',', points != 3 // that may be an IP address
	case points == 0:
		return '.', true
	}
	return text[last], true
}

func parseWithMark(text string, mark byte) (metric.Value, bool) {
	whole, fraction := text, ""
	if at := strings.IndexByte(text, mark); at >= 0 && mark != 0 {
		whole, fraction = text[:at], "."+text[at+1:]
	}
	if strings.ContainsAny(whole, ",._") {
		whole = strings.ReplaceAll(strings.ReplaceAll(whole, ",", "_"), ".", "_")
		if !isGrouped(whole) {
			return metric.Value{}, false
		}
		whole = strings.ReplaceAll(whole, "_", "")
	}
	if strings.Trim(strings.TrimPrefix(fraction, "."), "0") == "" {
		if x, err := strconv.ParseInt(whole, 10, 64); err == nil && x < 0 {
			return metric.IntValue(x), true
		}
		if x, err := strconv.ParseUint(strings.TrimPrefix(whole, "+"), 10, 64); err == nil {
			return metric.UintValue(x), true
		}
	}
	text = whole + fraction
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || strings.Trim(text, "0123456789+-.eE") != "":
		return metric.Value{}, false
	case x == math.Trunc(x) && x >= 0 && x < 1<<53:
		return metric.UintValue(uint64(x)), true
	}
	return metric.FloatValue(x), true
}

// isGrouped reports whether text is an integer in groups of three, split by underscores.
func isGrouped(text string) bool {
	first := true
	for group := range strings.SplitSeq(strings.TrimLeft(text, "+-"), "_") {
		if !textfile.IsDigits(group) || len(group) > 3 || !first && len(group) < 3 || first && group[0] == '0' {
			return false
		}
		first = false
	}
	return true
}
