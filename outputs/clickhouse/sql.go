package clickhouse

import (
	"fmt"
	"strings"
)

// quote leaves nothing between the marks but letters, digits and escaped bytes,
// so that no text can end them.
func quote(mark byte, text string) string {
	quoted := []byte{mark}
	for _, c := range []byte(text) {
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-' || c == '.' {
			quoted = append(quoted, c)
		} else {
			quoted = fmt.Appendf(quoted, `\x%02X`, c)
		}
	}
	return string(append(quoted, mark))
}

// identifier and literal are the only ways by which a name or a text enters a statement.
func identifier(name string) string { return quote('`', name) }
func literal(text string) string    { return quote('\'', text) }

// list joins the texts of the items with commas.
func list[T any](items []T, textOf func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = textOf(item)
	}
	return strings.Join(texts, ", ")
}

// roughlyAmong returns a condition that holds for the sorted texts, or for all if
// there are none. A list that would be too long for the server gives way to its
// range, so the caller must check what it gets.
func roughlyAmong(column string, sorted []string) string {
	const mostBytes = 100 << 10
	if len(sorted) == 0 {
		return "1"
	}
	if all := list(sorted, literal); len(all) <= mostBytes {
		return fmt.Sprintf("%s IN (%s)", column, all)
	}
	return fmt.Sprintf("%s >= %s AND %[1]s <= %[3]s", column, literal(sorted[0]), literal(sorted[len(sorted)-1]))
}
