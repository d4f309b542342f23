package query

import (
	"errors"
	"slices"
)

// Damage has a message for each damaged file that an answer had to do without.
// Such an answer has all that could be read, and may lack some jobs or their scores.
type Damage []string

// Add records an error, unless it is nil, a refusal or known, or there are many already.
func (d *Damage) Add(err error) {
	const most = 10
	if err != nil && !IsRefusal(err) && len(*d) < most && !slices.Contains(*d, err.Error()) {
		*d = append(*d, err.Error())
	}
}

// Warnings returns what to tell the reader.
func (d Damage) Warnings() (warnings []string) {
	for _, message := range d {
		warnings = append(warnings, "some jobs may be missing or incomplete: "+message)
	}
	return warnings
}

// Err returns the error with which a command ends after printing the answer, or nil if nothing is damaged.
func (d Damage) Err() (err error) {
	for _, warning := range d.Warnings() {
		err = errors.Join(err, errors.New(warning))
	}
	return err
}
