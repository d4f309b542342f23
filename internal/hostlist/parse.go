package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Parse reads a host list. Blanks around its commas are ignored.
func Parse(text string) (List, error) {
	if len(text) > maxListBytes {
		return List{}, fmt.Errorf("a host list may have at most %d bytes", maxListBytes)
	}
	list := List{text: text}
	for rest, more := text, true; more; {
		var name string
		name, rest, more = cutOutsideBrackets(rest)
		t, err := parseTerm(strings.TrimSpace(name))
		if err != nil {
			return List{}, fmt.Errorf("host list %.80q: %w", text, err)
		}
		list.terms = append(list.terms, t)
	}
	return list, nil
}

func cutOutsideBrackets(text string) (before, after string, found bool) {
	inside := false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && !inside:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

func parseTerm(text string) (term, error) {
	if text == "" {
		return nil, errors.New("a name is empty")
	}
	var t term
	for length := 0; text != ""; {
		p, rest, err := parseToken(text)
		if err != nil {
			return nil, err
		}
		length += p.longest()
		if length > maxNameBytes {
			return nil, fmt.Errorf("a name may have at most %d bytes", maxNameBytes)
		}
		t, text = append(t, p), rest
	}
	return t, nil
}

func parseToken(text string) (p token, rest string, err error) {
	switch text[0] {
	case '*', '?':
		return token{wildcard: text[0]}, text[1:], nil
	case '[':
		inside, rest, closed := strings.Cut(text[1:], "]")
		if !closed {
			return token{}, "", errors.New("a [ is not closed")
		}
		for item := range strings.SplitSeq(inside, ",") {
			r, err := parseRange(strings.TrimSpace(item))
			if err != nil {
				return token{}, "", err
			}
			p.ranges = append(p.ranges, r)
		}
		return p, rest, nil
	}
	rest = strings.TrimLeftFunc(text, isNameRune)
	if rest == text {
		return token{}, "", fmt.Errorf("a name cannot hold %.1q", text)
	}
	return token{literal: text[:len(text)-len(rest)]}, rest, nil
}

func parseRange(text string) (numberRange, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(from, 10, 64)
	high, highErr := strconv.ParseUint(to, 10, 64)
	switch {
	case lowErr != nil || highErr != nil || max(len(from), len(to)) > maxDigits:
		return numberRange{}, fmt.Errorf("%.40q is not a number of up to %d digits, or a range such as 01-16", text, maxDigits)
	case high < low:
		return numberRange{}, fmt.Errorf("the range %s runs backwards", text)
	}
	return numberRange{low: low, high: high, width: len(from)}, nil
}

// longest returns the most bytes that p stands for, counting a wildcard as one.
func (p token) longest() int {
	length := max(1, len(p.literal))
	for _, r := range p.ranges {
		length = max(length, r.width, len(strconv.FormatUint(r.high, 10)))
	}
	return length
}

func isNameRune(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("._-", r)
}
