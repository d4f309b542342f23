package calc

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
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

func TestRoundGivesWhatPrintingAndParsingWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []float64{0, 0.125, 2.5, 99.95, 999.5, 0.001, 1000, math.Nextafter(1000, 0), math.Nextafter(1000, 2000), 5e-324, 1e308}
	for range 5000 {
		values = append(values, random.NormFloat64()*math.Pow10(random.IntN(40)-20), float64(random.IntN(1e5))/math.Pow10(random.IntN(8)))
	}
	for _, x := range values {
		for _, digits := range []int{3, 4, 5, 6, 10} {
			want, err := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
			if got := Round(x, digits); err != nil || got == nil || *got != want {
				t.Fatalf("%v to %d digits is not %v: %v", x, digits, want, err)
			}
		}
	}
	for _, x := range []float64{math.NaN(), math.Inf(-1), math.MaxFloat64} {
		if got := Round(x, 3); got != nil {
			t.Errorf("%v is rounded to %v", x, *got)
		}
	}
}

func TestPairsLeaveOutWhatIsUnknown(t *testing.T) {
	pairs := PairUp([]float64{1, 2, math.NaN(), 3, 9}, []float64{10, 30, 7, 20})
	if pairs.Count != 3 || pairs.Correlation() != 0.5 || !pairs.VaryBy(0.49) || pairs.VaryBy(0.51) {
		t.Errorf("%+v has the correlation %g", pairs, pairs.Correlation())
	}
	if flat := PairUp([]float32{0.1, 0.1, 0.1}, []float32{1, 2, 3}).Correlation(); flat != 0 {
		t.Errorf("a flat series has the correlation %g", flat)
	}
}
