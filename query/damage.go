package query

import (
	"errors"
	"fmt"
	"slices"
)

// Damage has a message for each damaged file that an answer had to do without.
// Such an answer has all that could be read, and some jobs may be missing from it.
type Damage []string

// Add records the error of one file, unless it is there already.
func (d *Damage) Add(err error) {
	if !slices.Contains(*d, err.Error()) {
		*d = append(*d, err.Error())
	}
}

// Err returns the error with which a command ends after printing the answer, or nil if nothing is damaged.
func (d Damage) Err() (err error) {
	for _, message := range d {
		err = errors.Join(err, fmt.Errorf("some jobs may be missing or incomplete: %s", message))
	}
	return err
}
