package textfile

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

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
