// Package grid lays out paragraphs and tables for a terminal of a given width.
package grid

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Look is the parameter of the ANSI sequence that text is shown with.
type Look string

// The looks of text.
const (
	Plain   Look = ""
	Bold    Look = "1"
	Faint   Look = "2"
	Warning Look = "33"
	Accent  Look = "36"
)

const gutter = 2

// Cell is text that holds no control characters.
type Cell struct {
	Text string
	Look Look
}

// Page collects lines.
type Page struct {
	Width int
	Color bool
	out   strings.Builder
}

func (p *Page) String() string { return p.out.String() }

// Blank adds an empty line.
func (p *Page) Blank() { p.out.WriteByte('\n') }

// Paragraph adds text after a label, and indents its further lines to match.
func (p *Page) Paragraph(label, text string, look Look) {
	indent := columns(label)
	for text != "" {
		line := prefix(text, p.Width-indent)
		if space := strings.LastIndexByte(line, ' '); space > 0 && line != text && text[len(line)] != ' ' {
			line = line[:space]
		}
		p.out.WriteString(label + p.paint(line, look) + "\n")
		label, text = strings.Repeat(" ", indent), strings.TrimLeft(text[len(line):], " ")
	}
}

// Table adds rows whose first leftAligned columns are aligned left, and the
// others right. The first column is cut short if the page is too narrow.
func (p *Page) Table(rows [][]Cell, leftAligned int) {
	widths := p.columnWidths(rows)
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			text := cell.Text
			if columns(text) > widths[i] {
				text = prefix(text, widths[i]-1) + "…"
			}
			padding := strings.Repeat(" ", widths[i]-columns(text))
			if i < leftAligned {
				line.WriteString(p.paint(text, cell.Look) + padding)
			} else {
				line.WriteString(padding + p.paint(text, cell.Look))
			}
			line.WriteString(strings.Repeat(" ", gutter))
		}
		p.out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}

func (p *Page) columnWidths(rows [][]Cell) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(cell.Text))
		}
	}
	room := p.Width
	for _, w := range widths[1:] {
		room -= gutter + w
	}
	widths[0] = max(1, min(widths[0], room))
	return widths
}

func (p *Page) paint(text string, look Look) string {
	if !p.Color || look == Plain {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
}

// prefix returns as much of text as fits into the given number of columns.
func prefix(text string, room int) string {
	for i, r := range text {
		room -= runeColumns(r)
		if room < 0 {
			return text[:i]
		}
	}
	return text
}

func columns(text string) int {
	total := 0
	for _, r := range text {
		total += runeColumns(r)
	}
	return total
}

func runeColumns(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	default:
		return 1
	}
}
