package proctree

import (
	"testing"
	"time"
)

func TestSharesAreMeasuredAgainWhenTheyCouldMislead(t *testing.T) {
	const mib = 1 << 20
	type sizes = map[int]uint64
	for name, test := range map[string]struct {
		resident sizes
		want     bool
	}{
		"nothing changes":         {sizes{1: 100 * mib, 2: 100 * mib}, false},
		"one grows":               {sizes{1: 900 * mib, 2: 100 * mib}, false},
		"a small process appears": {sizes{1: 100 * mib, 2: 100 * mib, 3: mib}, false},
		"a large process appears": {sizes{1: 100 * mib, 2: 100 * mib, 3: 100 * mib}, true},
		"one exits":               {sizes{1: 100 * mib, 3: mib}, true},
		"one execs":               {sizes{1: 100 * mib, 2: mib}, true},
	} {
		shares := memoryShares{others: sizes{1: 50 * mib, 2: 50 * mib}, due: time.Now().Add(time.Hour)}
		if got := shares.stale(test.resident); got != test.want {
			t.Errorf("%s: stale is %t", name, got)
		}
	}
}
