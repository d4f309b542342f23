// Package hostlist reads lists of node names as Slurm writes them, such as
// "d09n04s[01-02],d13n[03,05,07-08]", extended with the shell's * and ?.
//
// Commas separate names only outside brackets. Brackets hold numbers and
// ranges, never letters, and several in one name multiply. Numbers are padded
// with zeros to the width of their range's lower bound.
package hostlist

import (
	"errors"
	"fmt"
	"slices"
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
