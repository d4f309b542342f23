package textfile

import (
	"errors"
	"io"
	"strings"
)

// Record is one row of a file. Unlike encoding/csv, it trims blanks only outside
// quotes, keeps a quoted CR, and tells whether the row was ended.
type Record struct {
	Delimiter byte
	Fields    []string
	// Unfinished is set if the file stops in the last field, which may be cut.
	Unfinished bool
}

// Split takes the fields from line, and from more lines while a quote is open.
func (r *Record) Split(line string, more func() (string, error)) (err error) {
	r.Fields = r.Fields[:0]
	for {
		start := 0
		for start < len(line) && line[start] == ' ' {
			start++
		}
		field, quoted := "", start < len(line) && line[start] == '"'
		if quoted {
			field, line, err = unquote(line[start+1:], more)
			if err != nil {
				return err
			}
		}
		end := strings.IndexByte(line, r.Delimiter)
		last := end < 0
		if last {
			end = len(line)
		}
		if bare := strings.TrimSpace(line[:end]); !quoted {
			field = bare
		} else if bare != "" {
			return errors.New("text follows a closing quote; write a quote within quotes twice")
		}
		r.Fields = append(r.Fields, field)
		if last {
			r.Unfinished = !quoted && !strings.HasSuffix(line, "\n") && !strings.HasSuffix(line, "\r")
			return nil
		}
		line = line[end+1:]
	}
}

// unquote returns the field whose opening quote came before line, and what follows it.
func unquote(line string, more func() (string, error)) (field, rest string, err error) {
	var text strings.Builder
	for text.Len() <= MaxRowBytes {
		before, after, closed := strings.Cut(line, `"`)
		text.WriteString(before)
		switch {
		case strings.HasPrefix(after, `"`):
			text.WriteByte('"')
			line = after[1:]
		case closed:
			return text.String(), after, nil
		default:
			line, err = more()
			if errors.Is(err, io.EOF) {
				return "", "", errors.New("a quote is never closed; is the file cut short?")
			} else if err != nil {
				return "", "", err
			}
		}
	}
	return "", "", errLongRow
}

// NoMoreLines makes Split read one line alone.
func NoMoreLines() (string, error) { return "", io.EOF }
