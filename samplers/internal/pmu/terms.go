package pmu

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Terms describe an event: "event=0x04,umask=0x03", "cas_count_read", or a
// name followed by terms that complete or override it.
type Terms []term

type term struct {
	name  string
	value uint64
	// A bare term has no value written. It names an event, or is a flag that is set.
	bare bool
	// An open term, written "name=?", needs a value from whoever uses the event.
	open bool
}

// ParseTerms checks the syntax of an event, which needs no host.
func ParseTerms(text string) (Terms, error) {
	var terms Terms
	for part := range strings.SplitSeq(text, ",") {
		name, value, hasValue := strings.Cut(part, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		t := term{name: name, value: 1, bare: !hasValue, open: value == "?"}
		if !isName(name) {
			return nil, fmt.Errorf(`%.80q is neither an event's name, such as "cas_count_read", nor terms, such as "event=0x04,umask=0x03"`, text)
		}
		if terms.has(name) {
			return nil, fmt.Errorf("%.80q has %s twice", text, name)
		}
		if hasValue && !t.open {
			var err error
			if t.value, err = parseNumber(value); err != nil {
				return nil, fmt.Errorf("the value of %s, %.40q, is not a decimal or 0x number of up to 64 bits", name, value)
			}
		}
		terms = append(terms, t)
	}
	return terms, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Terms) UnmarshalText(text []byte) (err error) {
	if *t, err = ParseTerms(string(text)); err != nil {
		return err
	}
	return t.checkComplete()
}

func (t Terms) checkComplete() error {
	for _, term := range t {
		if term.open {
			return fmt.Errorf("the event needs a value for %s", term.name)
		}
	}
	return nil
}

func (t Terms) has(name string) bool {
	return slices.ContainsFunc(t, func(term term) bool { return term.name == name })
}

// isName also ensures that a name is safe in a path.
func isName(name string) bool {
	const longest, allowed = 128, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	return name != "" && len(name) <= longest && name[0] != '.' && strings.Trim(name, allowed) == ""
}

// parseNumber reads "010" as ten, as perf does.
func parseNumber(text string) (uint64, error) {
	if digits, isHex := strings.CutPrefix(strings.ToLower(text), "0x"); isHex {
		return strconv.ParseUint(digits, 16, 64)
	}
	return strconv.ParseUint(text, 10, 64)
}
