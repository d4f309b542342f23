// Package textfile turns the files that people save into text, and reads the lines, fields and times of tables.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRowBytes limits a row.
const MaxRowBytes = 4 << 20

var errLongRow = errors.New("a row of more than 4 MiB; is this a CSV file, and are its quotes closed?")

// Lines gives a file's lines, each with its end.
type Lines struct {
	scanner *bufio.Scanner
	// Number is that of the last line given.
	Number int
}

// Open undoes gzip, a byte order mark and UTF-16.
func Open(input io.Reader) (*Lines, error) {
	buffered := bufio.NewReader(input)
	start, err := buffered.Peek(4)
	input = buffered
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		input, err = gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
	case string(start) == "PK\x03\x04":
		return nil, errors.New("this is a workbook or a ZIP archive; save it as CSV")
	case string(start) == "PAR1":
		return nil, errors.New("this is a Parquet file, not CSV")
	}
	scanner := bufio.NewScanner(transform.NewReader(input, toUTF8()))
	scanner.Buffer(make([]byte, 64<<10), MaxRowBytes)
	scanner.Split(splitLine)
	return &Lines{scanner: scanner}, nil
}

// splitLine ends a line at LF, CRLF or a lone CR.
func splitLine(data []byte, atEOF bool) (int, []byte, error) {
	line, _, ended := bytes.Cut(data, []byte("\n"))
	if cr := bytes.IndexByte(line, '\r'); cr >= 0 && cr+1 < len(line) {
		return cr + 1, data[:cr+1], nil
	} else if ended {
		return len(line) + 1, data[:len(line)+1], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// Next returns the next line, or io.EOF.
func (l *Lines) Next() (string, error) {
	l.Number++
	more, err := l.scanner.Scan(), l.scanner.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return "", errLongRow
	case err != nil:
		return "", err
	case !more:
		return "", io.EOF
	}
	return l.scanner.Text(), nil
}

// IsDigits reports whether text is one or more decimal digits.
func IsDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// AtLine gives an error a line's number, unless it is nil or has one.
func AtLine(line int, err error) error {
	if _, placed := errors.AsType[*lineError](err); placed || err == nil {
		return err
	}
	return &lineError{line, err}
}

// InFile puts a file's name before an error, as "name:line: " if it came through AtLine.
func InFile(name string, err error) error {
	if placed, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("%s:%d: %w", name, placed.line, placed.err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// toUTF8 is how every file that a user brings becomes text. It removes a byte
// order mark, converts the UTF-16 that one may announce, and leaves other bytes alone.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Text returns a whole file as text.
func Text(file []byte) string { return string(new(Decoder).Text(file)) }

// Decoder is Text for files that are read on every tick: it reuses its memory. The zero value is ready.
type Decoder struct {
	transformer transform.Transformer
	text        []byte
}

// Text returns bytes that are good until the next call.
func (d *Decoder) Text(file []byte) []byte {
	if d.transformer == nil {
		d.transformer = toUTF8()
	}
	d.text, _, _ = transform.Append(d.transformer, d.text[:0], file) // broken UTF-16 gives U+FFFD, not an error
	return d.text
}

// Field returns a table's field as UTF-8. Spreadsheets save Windows-1252 with no mark, and sacct
// prints each job's name as its user typed it, so this cannot be settled for a whole file.
func Field(field string) string {
	if utf8.ValidString(field) {
		return field
	}
	decoded, _ := charmap.Windows1252.NewDecoder().String(field) // every byte has a meaning
	return decoded
}

// ColumnName returns a header's field without what may surround it: blanks, quotes,
// a comment sign, or the byte order mark of a file that was appended to another.
func ColumnName(field string) string { return strings.Trim(field, " \t\r\n\u00a0\ufeff#\"") }
