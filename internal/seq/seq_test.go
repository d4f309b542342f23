package seq

import (
	"errors"
	"slices"
	"testing"
)

func TestASequenceEndsAtItsErrorOrWhenTheCallerLeaves(t *testing.T) {
	errSource, errVisit := errors.New("source"), errors.New("visit")
	// It goes on after emit has failed, as a producer that flushes does.
	numbers := Of(func(emit func(int) error) error { return errors.Join(emit(1), emit(2), emit(3), errSource) })
	for _, c := range []struct {
		stopAt int
		want   []int
		err    error
	}{{0, []int{1, 2, 3}, errSource}, {2, []int{1, 2}, errVisit}} {
		var got []int
		err := Each(numbers, func(n int) error {
			got = append(got, n)
			if n == c.stopAt {
				return errVisit
			}
			return nil
		})
		if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
			t.Errorf("got %v and %v, want %v and %v", got, err, c.want, c.err)
		}
	}
}
