package source

import (
	"fmt"
	"slices"
)

// CheckIncludes returns a warning if an include pattern matches none of names,
// which are all that the host has. what is the word for one of them.
func (f *Filter) CheckIncludes(what string, names []string) error {
	var unmatched []Pattern
	for _, p := range f.Include {
		if !slices.ContainsFunc(names, p.Matches) {
			unmatched = append(unmatched, p)
		}
	}
	if unmatched == nil {
		return nil
	}
	return fmt.Errorf("include: %q matches no %s", unmatched, what)
}
