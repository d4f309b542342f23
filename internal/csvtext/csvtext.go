// Package csvtext writes text into CSV so that it stays text, also in a
// spreadsheet, and reads it back unchanged.
package csvtext

import "strings"

// formulaStarts make a spreadsheet evaluate a cell. The apostrophe that guards
// them is itself guarded, so that Unguard is exact.
const formulaStarts = "=+-@\t\r'"

// Append appends text as one field, guarded and quoted if it needs to be.
func Append(dst []byte, text string) []byte {
	if text == "" {
		return dst
	}
	// A semicolon or tab would split the field where a spreadsheet expects those.
	quote := strings.ContainsAny(text, ",\"\r\n;\t") || strings.TrimSpace(text) != text
	if quote {
		dst = append(dst, '"')
		text = strings.ReplaceAll(text, `"`, `""`)
	}
	if strings.IndexByte(formulaStarts, text[0]) >= 0 {
		dst = append(dst, '\'')
	}
	dst = append(dst, text...)
	if quote {
		dst = append(dst, '"')
	}
	return dst
}

// Unguard removes the apostrophe that Append put before a formula.
func Unguard(field string) string {
	if len(field) > 1 && field[0] == '\'' && strings.IndexByte(formulaStarts, field[1]) >= 0 {
		return field[1:]
	}
	return field
}
