package csvin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"strobe/importer/ldms"
	"strobe/internal/textfile"
	"strobe/metric"
)

// A title may stand above the header, of this many lines at most.
const maxTitleLines = 50

var errEmpty = errors.New("the file is empty")

// dialect is the way to recognise a header.
type dialect struct {
	// keyNames names the columns of the time and the node, for a message, and keys finds them.
	keyNames string
	keys     func(header []string) (timeAt, nodeAt int)
	// nameOf turns a header's field into a column's name.
	nameOf func(field string) string
}

var (
	ownDialect = dialect{keyNames: "time and node", nameOf: metricName, keys: func(header []string) (int, int) {
		return slices.Index(header, "time"), slices.Index(header, "node")
	}}
	ldmsDialect = dialect{keyNames: "Time and ProducerName", nameOf: textfile.Field, keys: func(header []string) (int, int) {
		keys := ldms.FindKeys(header)
		return keys.Time, keys.Node
	}}
)

// metricName leaves a name that is good already as it is.
func metricName(field string) string {
	name := strings.ToLower(field)
	if name != "" && metric.CheckSetName(name) != nil {
		return metric.Identifier(name)
	}
	return name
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

// asHeader returns a record as column names, or nil if it is no header.
func (d dialect) asHeader(fields []string) []string {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = d.nameOf(textfile.ColumnName(field))
	}
	if timeAt, nodeAt := d.keys(names); timeAt < 0 || nodeAt < 0 {
		return nil
	}
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return names
}
