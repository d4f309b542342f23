package pmu

import (
	"errors"
	"fmt"
	"slices"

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
	event, err := p.encode(terms)
	if err != nil {
		return Event{}, fmt.Errorf("PMU %s: %w", p.Name, err)
	}
	return event, nil
}

func (p *PMU) encode(terms Terms) (Event, error) {
	event := Event{Scale: 1}
	if len(terms) > 0 && terms[0].bare {
		name, overrides := terms[0].name, terms[1:]
		named, err := p.readNamed(name, &event)
		if err != nil {
			return event, fmt.Errorf("event %s: %w", name, err)
		}
		if named != nil {
			named = slices.DeleteFunc(named, func(t term) bool { return overrides.has(t.name) })
			terms = slices.Concat(named, overrides)
		}
	}
	if err := terms.checkComplete(); err != nil {
		return event, err
	}
	for _, t := range terms {
		format, err := p.readFormat(t.name)
		if err == nil {
			err = format.deposit(t.value, &event.Config)
		}
		if err != nil {
			return event, fmt.Errorf("%s: %w", t.name, err)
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
		if *into, err = p.readOptional("events", name+suffix); err != nil {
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
	if f, ok := wholeWord(name); ok {
		return f, nil
	}
	return format{}, ErrUnknown
}
