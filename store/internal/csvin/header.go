package csvin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"strobe/metric"
)

// A title may stand above the header, of this many lines at most.
const maxTitleLines = 50

// findHeader returns the columns' names and the delimiter between them.
func findHeader(input *lines) (header []string, delimiter byte, err error) {
	var titles []string
	for len(titles) < maxTitleLines {
		line, err := input.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, 0, &lineError{input.number, err}
		}
		for _, delimiter := range []byte(",;\t|") {
			r := record{delimiter: delimiter}
			if r.split(line, noMoreLines) != nil {
				continue
			}
			if header := asHeader(r.fields); header != nil {
				return header, delimiter, checkTitles(titles, header, delimiter)
			}
		}
		titles = append(titles, line)
	}
	if len(titles) == 0 {
		return nil, 0, errors.New("the file is empty")
	}
	return nil, 0, fmt.Errorf("no header with the columns time and node in the first %d lines", maxTitleLines)
}

// checkTitles refuses to pass over what looks like a row.
func checkTitles(titles, header []string, delimiter byte) error {
	timeAt, nodeAt := slices.Index(header, "time"), slices.Index(header, "node")
	for i, line := range titles {
		r := record{delimiter: delimiter}
		_ = r.split(line, noMoreLines) // the fields before a fault are enough
		if len(r.fields) <= max(timeAt, nodeAt) || metric.CheckNodeName(r.fields[nodeAt]) != nil {
			continue
		}
		if _, err := parseTime(r.fields[timeAt], time.UTC); err == nil {
			return &lineError{i + 1, fmt.Errorf("a row of data comes before the header in line %d; move the header up", len(titles)+1)}
		}
	}
	return nil
}

// asHeader returns a record as column names, or nil if it is no header.
func asHeader(fields []string) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		// A name that is good already stays as it is.
		if names[i] = strings.ToLower(strings.Trim(field, " \t\u00a0\ufeff#\"")); names[i] != "" && metric.CheckSetName(names[i]) != nil {
			names[i] = metric.Identifier(names[i])
		}
	}
	if !slices.Contains(names, "time") || !slices.Contains(names, "node") {
		return nil
	}
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return names
}
