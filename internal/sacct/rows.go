package sacct

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"strobe/internal/textfile"
	"strobe/metric"
)

const (
	maxTitleLines = 50
	// maxTextLines bounds the lines of one row, since each is a new try at aligning it.
	maxTextLines = 1000
)

var errNoHeader = errors.New("no header with JobID or JobIDRaw; use the output of sacct --parsable2, and name its columns with --columns if it has no header")

// row is the fields of one job or step.
type row struct {
	*layout
	line   int
	fields []string
}

// get returns the first of these columns that has a value.
func (r row) get(names ...string) string {
	for _, name := range names {
		if i, ok := r.at[name]; ok && strings.TrimSpace(r.fields[i]) != "" {
			return strings.TrimSpace(r.fields[i])
		}
	}
	return ""
}

func (r row) text(name string) string { return metric.CleanText(textfile.Field(r.get(name))) }
func (r row) id() string              { return r.get("jobidraw", "jobid") }
func (r row) isStep() bool            { return strings.Contains(r.id(), ".") }

// state leaves out the user in "CANCELLED by 1234".
func (r row) state() string {
	word, _, _ := strings.Cut(r.text("state"), " ")
	return strings.ToUpper(word)
}

// reader gathers lines into rows.
type reader struct {
	Options
	lines  *textfile.Lines
	layout *layout
	// ahead is a line that was read and put back. err ended the input.
	ahead string
	err   error
}

func rows(input io.Reader, o Options) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		r := reader{Options: o}
		r.lines, r.err = textfile.Open(input)
		if r.err == nil && len(o.Columns) > 0 {
			r.layout = newLayout(o.Columns, cmp.Or(o.Delimiter, "|"))
			r.err = r.layout.check(&o)
		}
		if r.err != nil {
			yield(row{}, r.err)
			return
		}
		for line, err := r.next(); err == nil; line, err = r.next() {
			if found, err := r.read(line); (err != nil || found.fields != nil) && !yield(found, err) {
				return
			}
		}
		switch {
		case !errors.Is(r.err, io.EOF):
			yield(row{line: r.lines.Number}, r.err)
		case r.layout == nil:
			yield(row{}, errNoHeader)
		}
	}
}

func (r *reader) next() (line string, err error) {
	if r.ahead != "" {
		line, r.ahead = r.ahead, ""
		return line, nil
	}
	if r.err == nil {
		line, r.err = r.lines.Next()
	}
	return line, r.err
}

func isBlank(line string) bool { return strings.Trim(line, " \t\r\n|,;\"\x1a") == "" }
func chomp(line string) string { return strings.TrimRight(line, "\r\n") }

// read returns the row that begins with line. It has no fields if that is a title, a header or blank.
func (r *reader) read(line string) (row, error) {
	found := row{layout: r.layout, line: r.lines.Number}
	if header := asHeader(line, r.Delimiter); header != nil {
		r.layout, r.err = header, header.check(&r.Options)
		return found, nil
	}
	switch {
	case isBlank(line):
		return found, nil
	case r.layout == nil:
		if first, _, parted := strings.Cut(line, cmp.Or(r.Delimiter, "|")); parted && idPattern.MatchString(first) || found.line > maxTitleLines {
			r.err = errNoHeader
		}
		return found, nil
	case r.layout.quoted:
		record := textfile.Record{Delimiter: r.layout.delimiter[0]}
		if err := record.Split(line, r.next); err != nil {
			return found, err
		}
		return r.place(found, record.Fields)
	}
	text := r.gather(line)
	if text == chomp(text) && r.layout.names[len(r.layout.names)-1] != "" {
		r.Warn(found.line, "the last line has no line end; check that its last value is whole")
	}
	return r.place(found, strings.Split(chomp(text), r.layout.delimiter))
}

// gather adds the lines that a line end in free text has split from a row.
func (r *reader) gather(text string) string {
	l, blanks := r.layout, ""
	for n := 0; n < maxTextLines && len(text) < textfile.MaxRowBytes; n++ {
		pieces := strings.Split(chomp(text), l.delimiter)
		whole := l.align(pieces, true) != nil
		inText := slices.ContainsFunc(l.forms[:min(len(pieces), len(l.forms))], func(f form) bool { return f.free })
		if whole && !l.forms[len(l.forms)-1].free || !inText {
			break
		}
		line, err := r.next()
		if err != nil {
			break
		}
		if whole && isBlank(line) {
			blanks += line
			continue
		}
		following := strings.Split(chomp(line), l.delimiter)
		isRow := len(following) >= len(l.forms) &&
			(len(pieces) == len(l.forms) && !whole || l.forms[0].fits != nil && l.forms[0].fits(following[0]) || l.align(following, true) != nil)
		if isRow || whole && l.begins(line) || asHeader(line, r.Delimiter) != nil {
			r.ahead = line
			break
		}
		if whole {
			r.Warn(r.lines.Number, "this line is no row, and is read as more of the text that ends the row above")
		}
		text, blanks = text+blanks+line, ""
	}
	return strings.ReplaceAll(text, "\r\n", "\n")
}

func (r *reader) place(found row, pieces []string) (row, error) {
	l := r.layout
	if last := len(pieces) - 1; last == len(l.forms) && pieces[last] == "" && len(r.Columns) > 0 && !l.forms[last-1].free {
		pieces = pieces[:last] // --parsable
	}
	found.fields = l.align(pieces, true)
	if found.fields == nil {
		return found, l.misfit(pieces)
	}
	for i, f := range l.forms {
		if !f.free && strings.Contains(found.fields[i], "\n") {
			return found, l.misfit(strings.Split(strings.SplitN(strings.Join(pieces, l.delimiter), "\n", 2)[0], l.delimiter))
		}
	}
	if len(pieces) == len(l.forms) {
		return found, nil
	}
	late := row{l, found.line, l.align(pieces, false)}
	for _, name := range []string{"jobid", "jobidraw", "cluster", "user", "uid", "account", "partition", "state", "start", "end", "elapsed", "nodelist", "alloctres", "alloccpus", "ncpus"} {
		if found.get(name) != late.get(name) {
			return found, fmt.Errorf("a text holds %q, so %s could be %.60q or %.60q; run sacct with another --delimiter", l.delimiter, name, found.get(name), late.get(name))
		}
	}
	if found.get("jobname") != late.get("jobname") {
		r.Warn(found.line, fmt.Sprintf("a text holds %q, so the name could be %.60q or %.60q; the first is kept", l.delimiter, found.get("jobname"), late.get("jobname")))
	}
	return found, nil
}
