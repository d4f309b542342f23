package metric

import (
	"math/rand/v2"
	"testing"
)

func TestRiseAgreesWithObserve(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	plain, quick := CounterTracker{Slack: 3}, CounterTracker{Slack: 3}
	value, at := 1<<60, Time(0)
	for row := range 2000 {
		// Steps go down within the slack and beyond it, and time may stand still.
		value, at = value+random.IntN(16)-5, at+Time(random.IntN(20))
		want, wantOK := plain.Observe(at, UintValue(uint64(value)))
		delta, ok := quick.Rise(at, uint64(value))
		got := Increase{Delta: float64(delta)}
		if !ok {
			got, ok = quick.Observe(at, UintValue(uint64(value)))
		}
		if got.Delta != want.Delta || ok != wantOK {
			t.Fatalf("row %d grew by %v (%v), want %v (%v)", row, got.Delta, ok, want.Delta, wantOK)
		}
	}
}
