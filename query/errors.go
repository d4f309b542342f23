package query

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrTooLarge matches the refusal of a question whose answer would cost too much.
var ErrTooLarge = errors.New("the answer would cost too much")

// refusal is an error whose text is meant for the caller. It matches its kind.
type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

// Refuse returns an error for the caller that matches kind: fs.ErrInvalid,
// fs.ErrNotExist, fs.ErrPermission or ErrTooLarge.
func Refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

// IsRefusal reports whether an error is about the question, and not a failure to read the data.
func IsRefusal(err error) bool {
	// The store's own files can be missing or forbidden too.
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
		return false
	}
	return errors.Is(err, fs.ErrInvalid) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrTooLarge)
}
