package csvin

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"strobe/metric"
)

const (
	// A title may stand above the header, of this many lines at most.
	maxTitleLines = 50
	maxLineBytes  = 4 << 20
)

var errLongLine = errors.New("a row of more than 4 MiB; is this a CSV file, and are its quotes closed?")

// findHeader returns a reader of the records after the header, the header's
// names, and its line number.
func findHeader(input io.Reader) (records *csv.Reader, header []string, line int, err error) {
	text, err := openText(input)
	if err != nil {
		return nil, nil, 0, err
	}
	for line = 1; line <= maxTitleLines; line++ {
		first, err := text.ReadString('\n')
		if err != nil && err != io.EOF {
			return nil, nil, 0, err
		}
		for _, delimiter := range ",;\t|" {
			fields, _ := newRecordReader(strings.NewReader(first), delimiter).Read()
			if header := asHeader(fields); header != nil {
				return newRecordReader(text, delimiter), header, line, nil
			}
		}
	}
	return nil, nil, 0, fmt.Errorf("no header with the columns time and node in the first %d lines", maxTitleLines)
}

func newRecordReader(input io.Reader, delimiter rune) *csv.Reader {
	records := csv.NewReader(input)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = delimiter, -1, true
	records.TrimLeadingSpace = delimiter != '\t' // that would swallow empty fields
	return records
}

// asHeader returns a record as column names, or nil if it is no header.
func asHeader(record []string) []string {
	clean := func(field string) string { return strings.Trim(field, " \t\u00a0\ufeff#\"") }
	has := func(name string) bool {
		return slices.ContainsFunc(record, func(field string) bool { return strings.EqualFold(clean(field), name) })
	}
	if !has("time") || !has("node") {
		return nil
	}
	names := make([]string, len(record))
	for i, field := range record {
		// A name that is good already stays as it is.
		if names[i] = strings.ToLower(clean(field)); names[i] != "" && metric.CheckSetName(names[i]) != nil {
			names[i] = metric.Identifier(names[i])
		}
	}
	for names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return names
}

// openText undoes gzip, a byte order mark and UTF-16.
func openText(input io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(input, 64<<10)
	start, _ := buffered.Peek(4)
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		buffered = bufio.NewReader(unzipped)
	case string(start) == "PK\x03\x04":
		return nil, errors.New("this is a workbook or a ZIP archive; save it as CSV")
	}
	decoded := bufio.NewReaderSize(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), 64<<10)
	start, _ = decoded.Peek(64 << 10)
	return bufio.NewReader(&lineReader{input: decoded, endsInCR: !bytes.ContainsRune(start, '\n')}), nil
}

// lineReader bounds the length of a record, and translates the line ends of old Macs.
type lineReader struct {
	input    io.Reader
	endsInCR bool
	quoted   bool
	length   int
}

func (r *lineReader) Read(p []byte) (int, error) {
	n, err := r.input.Read(p)
	for i, c := range p[:n] {
		switch r.length++; {
		case c == '"':
			r.quoted = !r.quoted
		case c == '\r' && r.endsInCR && !r.quoted:
			p[i], r.length = '\n', 0
		case c == '\n' && !r.quoted:
			r.length = 0
		}
	}
	if r.length > maxLineBytes {
		return 0, errLongLine
	}
	return n, err
}

// decodeText reads what is not UTF-8 as Windows-1252, which spreadsheets save.
func decodeText(field string) string {
	if utf8.ValidString(field) {
		return field
	}
	decoded, _ := charmap.Windows1252.NewDecoder().String(field) // every byte has a meaning
	return decoded
}
