package termtext

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Width returns how many columns of a terminal text takes.
func Width(text string) int {
	total := 0
	for _, r := range text {
		total += runeWidth(r)
	}
	return total
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Prefix returns as much of text as fits into the given number of columns.
func Prefix(text string, columns int) string {
	for i, r := range text {
		columns -= runeWidth(r)
		if columns < 0 {
			return text[:i]
		}
	}
	return text
}

// Truncate shortens text to the given number of columns, with an ellipsis if it had to.
func Truncate(text string, columns int) string {
	if Width(text) <= columns {
		return text
	}
	return Prefix(text, columns-1) + "…"
}

// Wrap breaks text into lines at spaces. A word that is wider than a line, such as a path, stays whole.
func Wrap(text string, columns int) []string {
	var lines []string
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && Width(lines[last])+1+Width(word) <= columns {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
