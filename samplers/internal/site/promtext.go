package site

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const blanks = " \t"

var (
	errName     = errors.New("does not start with a metric name")
	errLabels   = errors.New(`labels must look like {name="value",other="value"}`)
	errValue    = errors.New("needs one decimal number after the name and labels")
	errInstance = fmt.Errorf("the labels take more than %d bytes", metric.MaxTextBytes)
)

type label struct{ name, value string }

// parseSeries reads the name and labels that start a line of the Prometheus
// text format.
func parseSeries(line []byte) (name, instance string, rest []byte, err error) {
	name, rest = cutName(line)
	if name == "" {
		return "", "", nil, errName
	}
	inBraces, hasLabels := bytes.CutPrefix(bytes.TrimLeft(rest, blanks), []byte("{"))
	if !hasLabels {
		if len(rest) > 0 && rest[0] > ' ' {
			return "", "", nil, errName
		}
		return name, "", rest, nil
	}
	labels, rest, err := parseLabels(inBraces)
	if err == nil {
		instance, err = formatLabels(labels)
	}
	return name, instance, rest, err
}

func cutName(text []byte) (name string, rest []byte) {
	end := 0
	for ; end < len(text); end++ {
		c := text[end]
		isLetter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c == '_' || c == ':'
		if !isLetter && (end == 0 || c < '0' || c > '9') {
			break
		}
	}
	return string(text[:end]), text[end:]
}

// parseLabels reads from after the opening brace to after the closing one.
func parseLabels(text []byte) (labels []label, rest []byte, err error) {
	skip := func(c byte) bool {
		text = bytes.TrimLeft(text, blanks)
		if len(text) == 0 || text[0] != c {
			return false
		}
		text = text[1:]
		return true
	}
	for more := true; !skip('}'); more = skip(',') {
		var l label
		l.name, text = cutName(text)
		if !more || l.name == "" || !skip('=') || !skip('"') {
			return nil, nil, errLabels
		}
		l.value, text = unescape(text, true)
		if !skip('"') {
			return nil, nil, errLabels
		}
		labels = append(labels, l)
		if len(labels) > metric.MaxTextBytes {
			return nil, nil, errInstance
		}
	}
	return labels, text, nil
}

// unescape reads to the end of text or, if quoted, up to the closing quote.
func unescape(text []byte, quoted bool) (value string, rest []byte) {
	var out []byte
	for ; len(text) > 0 && (!quoted || text[0] != '"'); text = text[1:] {
		c := text[0]
		if c == '\\' && len(text) > 1 {
			if i := strings.IndexByte(`\"n`, text[1]); i >= 0 {
				c, text = "\\\"\n"[i], text[1:]
			}
		}
		out = append(out, c)
	}
	return string(out), text
}

// formatLabels gives each set of labels one text, and no two the same.
func formatLabels(labels []label) (string, error) {
	slices.SortFunc(labels, func(a, b label) int { return cmp.Compare(a.name, b.name) })
	var pairs []string
	for i, l := range labels {
		if i > 0 && l.name == labels[i-1].name {
			return "", fmt.Errorf("label %.140s is given twice", l.name)
		}
		if quoted := strconv.Quote(l.value); len(quoted) > len(l.value)+2 || strings.Contains(l.value, ",") {
			l.value = quoted
		}
		// To Prometheus, an empty label is the same as none.
		if l.value != "" {
			pairs = append(pairs, l.name+"="+l.value)
		}
	}
	instance := strings.Join(pairs, ",")
	if len(instance) > metric.MaxTextBytes {
		return "", errInstance
	}
	return instance, nil
}

// parseSampleValue reads what follows the labels. It ignores a timestamp, as
// rows have their tick, and an exemplar.
func parseSampleValue(text []byte) (number, error) {
	text, _, _ = bytes.Cut(text, []byte(" #"))
	field, text := source.NextField(text)
	timestamp, text := source.NextField(text)
	// A timestamp is long, so "1 234" is more likely a number with a blank in it.
	const earliestTimestamp = 1e6
	if at, _ := source.ParseFloat(timestamp); len(timestamp) > 0 && at < earliestTimestamp || len(bytes.TrimSpace(text)) > 0 {
		return number{}, errValue
	}
	value := parseNumber(field)
	if !value.known && !slices.Contains([]string{"nan", "inf", "infinity"}, strings.ToLower(strings.TrimLeft(string(field), "+-"))) {
		return number{}, errValue
	}
	return value, nil
}

// parseComment splits "# KEYWORD name text". Other lines give no keyword.
func parseComment(line []byte) (keyword, name, text string) {
	line, isComment := bytes.CutPrefix(bytes.TrimSpace(line), []byte("#"))
	if !isComment {
		return "", "", ""
	}
	first, line := source.NextField(line)
	second, line := source.NextField(line)
	return string(first), string(second), string(bytes.TrimSpace(line))
}

// helpText makes the text of a HELP line fit a schema.
func helpText(escaped string) string {
	help, _ := unescape([]byte(escaped), false)
	help = metric.CleanText(strings.Join(strings.Fields(help), " "))
	end := min(len(help), metric.MaxHelpBytes)
	for end < len(help) && !utf8.RuneStart(help[end]) {
		end--
	}
	return strings.Clone(help[:end])
}
