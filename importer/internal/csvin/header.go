package csvin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"strobe/internal/textfile"
	"strobe/metric"
)

// A title may stand above the header, of this many lines at most.
const maxTitleLines = 50

var errEmpty = errors.New("the file is empty")

// dialect is the way to tell a header, and the rows below it.
type dialect struct {
	keyNames string
	// asHeader returns a record as column names, or nil if it is no header.
	asHeader func(fields []string) []string
	keys     func(header []string) (timeAt, nodeAt int)
}

func ownDialect() dialect {
	return dialect{"time and node", asHeader, func(header []string) (int, int) {
		return slices.Index(header, "time"), slices.Index(header, "node")
	}}
}

// findHeader returns the columns' names and the delimiter between them.
func (d dialect) findHeader(input *textfile.Lines) (header []string, delimiter byte, err error) {
	var titles []string
	for len(titles) < maxTitleLines {
		line, err := input.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, 0, textfile.AtLine(input.Number, err)
		}
		for _, delimiter := range []byte(",;\t|") {
			r := textfile.Record{Delimiter: delimiter}
			if r.Split(line, textfile.NoMoreLines) != nil {
				continue
			}
			if header := d.asHeader(r.Fields); header != nil {
				return header, delimiter, d.checkTitles(titles, header, delimiter)
			}
		}
		titles = append(titles, line)
	}
	if len(titles) == 0 {
		return nil, 0, errEmpty
	}
	return nil, 0, fmt.Errorf("no header with the columns %s in the first %d lines", d.keyNames, maxTitleLines)
}

// checkTitles refuses to pass over what looks like a row.
func (d dialect) checkTitles(titles, header []string, delimiter byte) error {
	timeAt, nodeAt := d.keys(header)
	for i, line := range titles {
		r := textfile.Record{Delimiter: delimiter}
		_ = r.Split(line, textfile.NoMoreLines) // the fields before a fault are enough
		if len(r.Fields) <= max(timeAt, nodeAt) || metric.CheckNodeName(r.Fields[nodeAt]) != nil {
			continue
		}
		if _, err := textfile.ParseTime(r.Fields[timeAt], time.UTC); err == nil {
			return textfile.AtLine(i+1, fmt.Errorf("a row of data comes before the header in line %d; move the header up", len(titles)+1))
		}
	}
	return nil
}

func asHeader(fields []string) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		// A name that is good already stays as it is.
		names[i] = strings.ToLower(textfile.ColumnName(field))
		if names[i] != "" && metric.CheckSetName(names[i]) != nil {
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
