package reduce

import (
	"fmt"
	"path"
	"slices"
	"unicode/utf8"

	"strobe/internal/pattern"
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

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(text string) bool { return pattern.Pattern(text).Matches(name) })
}

// admit is match for a list that selects everything when it is empty.
func (p patterns) admit(name string) bool { return len(p) == 0 || p.match(name) }
