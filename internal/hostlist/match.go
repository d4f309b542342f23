package hostlist

import (
	"slices"
	"strings"
)

// positions marks the offsets in a name up to which the tokens so far can match.
type positions [maxNameBytes + 1]bool

// matches follows all ways to divide the name at once. Backtracking would take
// exponential time over adjacent brackets or stars.
func (t term) matches(name string) bool {
	reached := positions{0: true}
	for _, p := range t {
		var next positions
		for at := range len(name) + 1 {
			if reached[at] {
				p.advance(name, at, &next)
			}
		}
		if next == (positions{}) {
			return false
		}
		reached = next
	}
	return reached[len(name)]
}

// advance marks every offset at which p can end if it begins at the given one.
func (p token) advance(name string, at int, ends *positions) {
	switch {
	case p.wildcard == '*':
		for end := at; end <= len(name) && !ends[end]; end++ {
			ends[end] = true
		}
	case p.wildcard == '?':
		if at < len(name) {
			ends[at+1] = true
		}
	case p.ranges == nil:
		if strings.HasPrefix(name[at:], p.literal) {
			ends[at+len(p.literal)] = true
		}
	default:
		var n uint64
		for width := 1; width <= min(maxDigits, len(name)-at) && isDigit(name[at+width-1]); width++ {
			n = n*10 + uint64(name[at+width-1]-'0')
			if slices.ContainsFunc(p.ranges, func(r numberRange) bool {
				return r.low <= n && n <= r.high && (width == r.width || width > r.width && name[at] != '0')
			}) {
				ends[at+width] = true
			}
		}
	}
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
