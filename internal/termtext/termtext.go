// Package termtext keeps text from outside from acting on a terminal, and fits text to its columns.
package termtext

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape writes control characters, and others that do not print, as Go does
// in a quoted string.
func Escape(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
