package pmu

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"strobe/internal/cpulist"
	"strobe/samplers/internal/source"
)

// ErrUnknown matches errors that mean that a PMU has no event or term of some name.
var ErrUnknown = errors.New("no such event or term")

// Event is an event of one PMU.
type Event struct {
	Config Config
	// A count times Scale is in Unit, which is empty for a plain count.
	Scale float64
	Unit  string
	// PerPackage events give the same count on all CPUs of a socket.
	PerPackage bool
}

// Encode resolves terms against what the PMU publishes.
func (p *PMU) Encode(terms Terms) (Event, error) {
	event := Event{Scale: 1}
	if len(terms) > 0 && terms[0].bare {
		name, overrides := terms[0].name, terms[1:]
		named, err := p.readNamed(name, &event)
		if err != nil {
			return Event{}, fmt.Errorf("PMU %s: event %s: %w", p.Name, name, err)
		}
		if named != nil {
			named = slices.DeleteFunc(named, func(t term) bool { return overrides.has(t.name) })
			terms = slices.Concat(named, overrides)
		}
	}
	if err := terms.checkComplete(); err != nil {
		return Event{}, fmt.Errorf("PMU %s: %w", p.Name, err)
	}
	for _, t := range terms {
		format, err := p.readFormat(t.name)
		if err == nil {
			err = format.deposit(t.value, &event.Config)
		}
		if err != nil {
			return Event{}, fmt.Errorf("PMU %s: %s: %w", p.Name, t.name, err)
		}
	}
	return event, nil
}

// readNamed returns the terms of a named event, or nil if there is none, and
// fills in what its side files say.
func (p *PMU) readNamed(name string, event *Event) (Terms, error) {
	var text, scale, perPackage, snapshot string
	for suffix, into := range map[string]*string{
		"": &text, ".scale": &scale, ".unit": &event.Unit, ".per-pkg": &perPackage, ".snapshot": &snapshot,
	} {
		var err error
		*into, err = p.readOptional("events", name+suffix)
		if err != nil {
			return nil, err
		}
	}
	if text == "" {
		return nil, nil
	}
	if snapshot == "1" {
		return nil, errors.New("it is a level, and only counts are supported")
	}
	event.PerPackage = perPackage == "1"
	if scale != "" {
		var ok bool
		event.Scale, ok = source.ParseFloat([]byte(scale))
		if !ok || event.Scale <= 0 {
			return nil, fmt.Errorf("its scale, %.40q, is not a positive number", scale)
		}
	}
	return ParseTerms(text)
}

func (p *PMU) readFormat(name string) (format, error) {
	text, err := p.readOptional("format", name)
	if err != nil {
		return format{}, err
	}
	if text != "" {
		return parseFormat(text)
	}
	// Every PMU has a term for each whole word.
	if word := slices.Index(configWords[:], name); word >= 0 {
		return format{word: word, mask: math.MaxUint64}, nil
	}
	return format{}, ErrUnknown
}

// Config is the config, config1 and config2 of perf_event_attr.
type Config [3]uint64

var configWords = [len(Config{})]string{"config", "config1", "config2"}

// format says where a term's value goes.
type format struct {
	word int
	mask uint64
}

// parseFormat parses a file such as "config:0-7,32-35".
func parseFormat(text string) (format, error) {
	word, list, _ := strings.Cut(text, ":")
	f := format{word: slices.Index(configWords[:], word)}
	positions, err := cpulist.Parse(list)
	if f.word < 0 || err != nil || len(positions) == 0 || slices.Max(positions) > 63 {
		return f, fmt.Errorf("%.80q does not name bits of config, config1 or config2", text)
	}
	for _, position := range positions {
		f.mask |= 1 << position
	}
	return f, nil
}

// deposit spreads value over the format's bits, from the lowest upward.
func (f format) deposit(value uint64, config *Config) error {
	if width := bits.OnesCount64(f.mask); bits.Len64(value) > width {
		return fmt.Errorf("%#x does not fit in its %d bits", value, width)
	}
	for mask := f.mask; value != 0; mask, value = mask&(mask-1), value>>1 {
		config[f.word] |= (value & 1) << bits.TrailingZeros64(mask)
	}
	return nil
}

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
			t.value, err = parseNumber(value)
			if err != nil {
				return nil, fmt.Errorf("the value of %s, %.40q, is not a decimal or 0x number of up to 64 bits", name, value)
			}
		}
		terms = append(terms, t)
	}
	return terms, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Terms) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTerms(string(text))
	if err != nil {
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
