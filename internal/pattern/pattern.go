// Package pattern matches names of instances and metrics.
package pattern

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Pattern is a shell pattern. It matches a name if it matches all of it, or a
// part that ends before a slash: "mlx5_0" matches "mlx5_0/1".
type Pattern string

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) error {
	if _, err := path.Match(string(text), ""); err != nil || len(text) == 0 {
		return fmt.Errorf("%q is not a shell pattern, such as \"eth*\" or \"sd[a-c]\"", text)
	}
	*p = Pattern(text)
	return nil
}

// Matches reports whether p matches name.
func (p Pattern) Matches(name string) bool {
	for {
		if matched, _ := path.Match(string(p), name); matched {
			return true
		}
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			return false
		}
		name = name[:slash]
	}
}

// AnyMatches reports whether one of the patterns matches name.
func AnyMatches(patterns []Pattern, name string) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Matches(name) })
}

// HasWildcard reports whether text, as a shell pattern, is more than a plain name.
func HasWildcard(text string) bool { return strings.ContainsAny(text, `*?[\`) }
