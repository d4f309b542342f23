// Package seq makes and reads sequences that end at their first error.
package seq

import (
	"errors"
	"iter"
)

var errStopped = errors.New("the caller wants no more")

// Of returns the items that produce emits, and then its error if it has one. Once the caller
// has left its loop, emit fails, and whatever produce then returns is dropped.
func Of[T any](produce func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var stopped error
		err := produce(func(item T) error {
			if stopped == nil && !yield(item, nil) {
				stopped = errStopped
			}
			return stopped
		})
		if err != nil && stopped == nil {
			yield(*new(T), err)
		}
	}
}

// Each calls visit with each item. It returns the first error, the source's or visit's.
func Each[T any](source iter.Seq2[T, error], visit func(T) error) error {
	for item, err := range source {
		if err == nil {
			err = visit(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
