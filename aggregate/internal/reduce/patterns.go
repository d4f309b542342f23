package reduce

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"strobe/metric"
)

const maxPatterns = 1024

// patterns is a sorted list of names and shell patterns.
type patterns []string

func parsePatterns(list []string) (patterns, error) {
	if len(list) > maxPatterns {
		return nil, fmt.Errorf("may have at most %d entries", maxPatterns)
	}
	for _, pattern := range list {
		if _, err := path.Match(pattern, ""); err != nil || len(pattern) > metric.MaxTextBytes || !utf8.ValidString(pattern) {
			return nil, fmt.Errorf("%.80q is not a shell pattern of at most %d bytes", pattern, metric.MaxTextBytes)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(list))), nil
}

// match reports whether a pattern matches the name, or a part of it that ends
// before a slash, as in a sampler's filter: "mlx5_0" matches "mlx5_0/1".
func (p patterns) match(name string) bool {
	for end := len(name); end >= 0; end = strings.LastIndexByte(name[:end], '/') {
		for _, pattern := range p {
			if matched, _ := path.Match(pattern, name[:end]); matched {
				return true
			}
		}
	}
	return false
}

// admit is match for a list that selects everything when it is empty.
func (p patterns) admit(name string) bool { return len(p) == 0 || p.match(name) }

func isLiteral(pattern string) bool { return !strings.ContainsAny(pattern, `*?[\`) }
