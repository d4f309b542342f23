package calc

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAQuantileIsThatOfTheSortedValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		values, distinct := make([]float64, 1+random.IntN(200)), 1+random.IntN(300)
		for i := range values {
			values[i] = float64(random.IntN(distinct))
		}
		q := float64(random.IntN(11)) / 10
		want := slices.Sorted(slices.Values(values))[min(len(values)-1, int(q*float64(len(values))))]
		if got := Quantile(values, q); got != want {
			t.Fatalf("the quantile %g of %v is %g, and should be %g", q, values, got, want)
		}
	}
}
