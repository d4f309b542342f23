package query

import (
	"errors"
	"io/fs"
	"slices"

	"strobe/store"
)

// ErrTooLarge matches the refusal of a question whose answer would cost too much.
var ErrTooLarge = errors.New("the answer would cost too much")

// Refuse returns an error for the caller that matches kind: fs.ErrInvalid,
// fs.ErrNotExist, fs.ErrPermission or ErrTooLarge.
func Refuse(kind error, format string, args ...any) error {
	return store.Errorf(kind, format, args...)
}

// IsRefusal reports whether an error is about the question, and not a failure to read the data.
func IsRefusal(err error) bool {
	// The store's own files can be missing or forbidden too.
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
		return false
	}
	return errors.Is(err, fs.ErrInvalid) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrTooLarge)
}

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
