// Package hostlist reads lists of node names as Slurm writes them, such as
// "d09n04s[01-02],d13n[03,05,07-08]", extended with the shell's * and ?.
//
// Commas separate names only outside brackets. Brackets hold numbers and
// ranges, never letters, and several in one name multiply. Numbers are padded
// with zeros to the width of their range's lower bound.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	maxListBytes = 1 << 20
	// maxNameBytes is the length of the longest node name.
	maxNameBytes = 128
	// maxDigits keeps every number, and the size of every range, in a uint64.
	maxDigits = 18
)

// List is a set of node names. It is immutable, and the zero List is empty.
type List struct {
	text  string
	terms []term
}

// term is what stands between two commas: tokens that match one after another.
type term []token

// token is a run of literal text, a wildcard, or the contents of one bracket.
type token struct {
	literal  string
	wildcard byte
	ranges   []numberRange
}

type numberRange struct {
	low, high uint64
	width     int
}

// String returns the text that l was parsed from.
func (l List) String() string { return l.text }

// MarshalText implements encoding.TextMarshaler.
func (l List) MarshalText() ([]byte, error) { return []byte(l.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *List) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*l = parsed
	}
	return err
}

// Contains reports whether l holds the name. Its cost follows the length of
// l's text, however many names that stands for.
func (l List) Contains(name string) bool {
	return name != "" && len(name) <= maxNameBytes &&
		slices.ContainsFunc(l.terms, func(t term) bool { return t.matches(name) })
}

// Expand returns the names in the order written, repeats included. It fails if
// there are more than limit, or if l has a wildcard.
func (l List) Expand(limit int) ([]string, error) {
	var names []string
	for _, t := range l.terms {
		if slices.ContainsFunc(t, func(p token) bool { return p.wildcard != 0 }) {
			return nil, errors.New("a host list with * or ? cannot be expanded")
		}
		within := t.each(make([]byte, 0, maxNameBytes), func(name []byte) bool {
			names = append(names, string(name))
			return len(names) <= limit
		})
		if !within {
			return nil, fmt.Errorf("host list %.80q has more than %d names", l.text, limit)
		}
	}
	return names, nil
}

// Names parses and expands a list, which must name from one to limit nodes.
func Names(text string, limit int) ([]string, error) {
	list, err := Parse(text)
	if err != nil {
		return nil, err
	}
	return list.Expand(limit)
}

// each yields prefix followed by each name of t, until yield returns false.
func (t term) each(prefix []byte, yield func([]byte) bool) bool {
	if len(t) == 0 {
		return yield(prefix)
	}
	if t[0].ranges == nil {
		return t[1:].each(append(prefix, t[0].literal...), yield)
	}
	for _, r := range t[0].ranges {
		for n := r.low; n <= r.high; n++ {
			if !t[1:].each(fmt.Appendf(prefix, "%0*d", r.width, n), yield) {
				return false
			}
		}
	}
	return true
}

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

// Format writes names as Slurm does, such as "login,n[001-128,130]".
func Format(names []string) string {
	numbers := map[string][]string{}
	var parts []string
	for _, name := range names {
		const mostDigits = 9
		if stem := strings.TrimRight(name, "0123456789"); stem == name || len(name)-len(stem) > mostDigits {
			parts = append(parts, name)
		} else {
			numbers[stem] = append(numbers[stem], name[len(stem):])
		}
	}
	for stem, list := range numbers {
		if len(list) == 1 {
			parts = append(parts, stem+list[0])
		} else {
			parts = append(parts, stem+"["+rangesOf(list)+"]")
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ",")
}

// rangesOf joins runs of numbers. Leading zeros count, so 08 does not run on to 9.
func rangesOf(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	var ranges []string
	for len(numbers) > 0 {
		first, length := numbers[0], 1
		start, _ := strconv.Atoi(first) // it is a few digits
		for length < len(numbers) && numbers[length] == fmt.Sprintf("%0*d", len(first), start+length) {
			length++
		}
		if length > 1 {
			first += "-" + numbers[length-1]
		}
		ranges, numbers = append(ranges, first), numbers[length:]
	}
	return strings.Join(ranges, ",")
}

// Compare orders names, with runs of digits as numbers, so that n9 comes before n10.
func Compare(a, b string) int {
	x, y := a, b
	for x != "" && y != "" {
		m, n := leadingDigits(x), leadingDigits(y)
		order := 0
		if m == 0 || n == 0 {
			order, m, n = cmp.Compare(x[0], y[0]), 1, 1
		} else {
			p, q := strings.TrimLeft(x[:m], "0"), strings.TrimLeft(y[:n], "0")
			order = cmp.Or(cmp.Compare(len(p), len(q)), strings.Compare(p, q))
		}
		if order != 0 {
			return order
		}
		x, y = x[m:], y[n:]
	}
	return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(a, b))
}

func leadingDigits(text string) int {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}
