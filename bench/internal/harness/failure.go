package harness

import (
	"errors"
	"fmt"
)

// failure tells a failed measurement from a bug, which Try must not hide.
type failure struct{ error }

// Try runs a measurement, and returns the error that ended it, if any.
func Try(measure func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	measure()
	return nil
}

// Check ends the measurement if there is an error. It must be called on the goroutine of Try.
func Check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(failure{err})
	}
}

// Must is Check for an error that comes with a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Failf ends the measurement with a message.
func Failf(format string, args ...any) { Check(fmt.Errorf(format, args...)) }
