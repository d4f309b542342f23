package csvin

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"strobe/metric"
)

var errNotNumber = errors.New("is not a number")

func isNull(field string) bool {
	if field == "" {
		return true
	}
	for _, word := range [...]string{"null", "nan", "na", "n/a", "#n/a", "none", "-", `\N`} {
		if strings.EqualFold(field, word) {
			return true
		}
	}
	return false
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// parseNumber returns an integer wherever the text is one, however it is written.
func parseNumber(field string, decimal byte) (metric.Value, error) {
	if x, err := strconv.ParseUint(field, 10, 64); err == nil {
		return metric.UintValue(x), nil
	}
	text, err := plainNumber(field, decimal)
	if err != nil {
		return metric.Value{}, err
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(fraction, "0") == "" {
		if x, err := strconv.ParseUint(strings.TrimPrefix(whole, "+"), 10, 64); err == nil {
			return metric.UintValue(x), nil
		}
		if x, err := strconv.ParseInt(whole, 10, 64); err == nil && x < 0 {
			return metric.IntValue(x), nil
		}
	}
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || strings.Trim(text, "0123456789+-.eE") != "":
		return metric.Value{}, fmt.Errorf("%.60q %w", field, errNotNumber)
	case x == math.Trunc(x) && x >= 0 && x < 1<<53:
		return metric.UintValue(uint64(x)), nil
	}
	return metric.FloatValue(x), nil
}

// plainNumber removes grouping, and makes the decimal mark a point.
func plainNumber(field string, decimal byte) (string, error) {
	text := strings.Map(func(r rune) rune {
		switch r {
		case ' ', '\u00a0', '\u202f', '\'', '’':
			return '_'
		case '−':
			return '-'
		}
		return r
	}, decodeText(field))

	commas, points := strings.Count(text, ","), strings.Count(text, ".")
	switch {
	case decimal != 0:
	case commas > 0 && points > 0:
		decimal = text[strings.LastIndexAny(text, ",.")]
	case points > 1:
		decimal = ','
	case commas != 1:
		decimal = '.'
	case isGrouped(strings.ReplaceAll(text, ",", "_")) && !strings.Contains(text, "_"):
		return "", fmt.Errorf("in %q the comma may mark decimals or thousands; say which with --decimal=comma or --decimal=point", field)
	default:
		decimal = ','
	}
	whole, fraction, hasFraction := strings.Cut(text, string(decimal))
	whole = strings.ReplaceAll(strings.ReplaceAll(whole, ",", "_"), ".", "_")
	if strings.Contains(whole, "_") && !isGrouped(whole) || strings.Contains(fraction, "_") {
		return "", fmt.Errorf("%.60q %w", field, errNotNumber)
	}
	if whole = strings.ReplaceAll(whole, "_", ""); hasFraction {
		return whole + "." + fraction, nil
	}
	return whole, nil
}

// isGrouped reports whether text is an integer in groups of three, split by underscores.
func isGrouped(text string) bool {
	for i, group := range strings.Split(strings.TrimLeft(text, "+-"), "_") {
		if !isDigits(group) || len(group) > 3 || i > 0 && len(group) < 3 || i == 0 && group[0] == '0' {
			return false
		}
	}
	return true
}

// columnType returns the type that a column needs to hold value too.
func columnType(current metric.Type, inUse bool, value metric.Value) metric.Type {
	x, _ := value.Float()
	switch {
	case current == value.Type(), current == metric.Int && value.Type() == metric.Uint && x < math.MaxInt64:
		return current
	case !inUse && current == metric.Uint:
		return value.Type()
	}
	return current.Widen(value.Type())
}

// convert gives value the type that columnType returned for it.
func convert(value metric.Value, typ metric.Type) metric.Value {
	if typ != metric.Int {
		return value.As(typ)
	}
	x, _ := strconv.ParseInt(value.String(), 10, 64)
	return metric.IntValue(x)
}
