// Package units reads and prints quantities the way people write them.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var multiples = map[string]float64{
	"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
}

// Parse reads a positive number with an optional SI or binary prefix and the
// given unit: "1.5 GiB" for unit "B", "80GB/s" for "B/s", "700W" for "W".
func Parse(text, unit string) (value float64, ok bool) {
	rest, ok := strings.CutSuffix(strings.TrimSpace(text), unit)
	number := strings.TrimRight(rest, "kKMGTPi")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	value *= multiples[rest[len(number):]]
	return value, ok && err == nil && value > 0 && !math.IsInf(value, 0)
}

// Size is a number of bytes, written like "32MiB".
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	value, ok := Parse(string(text), "B")
	if !ok || value >= math.MaxInt64 {
		return fmt.Errorf("%q is not a size, such as \"32MiB\" or \"1.5GB\"", text)
	}
	*s = Size(value)
	return nil
}

func (s Size) String() string { return FormatAmount(float64(s), Bytes) }
