package pmu

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"

	"strobe/internal/cpulist"
)

// Config is the config, config1 and config2 of perf_event_attr.
type Config [3]uint64

var configWords = [len(Config{})]string{"config", "config1", "config2"}

// format says where a term's value goes.
type format struct {
	word int
	mask uint64
}

// parseFormat parses a file such as "config:0-7,32-35".
func parseFormat(text string) (format, error) {
	word, list, _ := strings.Cut(text, ":")
	f := format{word: slices.Index(configWords[:], word)}
	positions, err := cpulist.Parse(list)
	if f.word < 0 || err != nil || len(positions) == 0 || slices.Max(positions) > 63 {
		return f, fmt.Errorf("%.80q does not name bits of config, config1 or config2", text)
	}
	for _, position := range positions {
		f.mask |= 1 << position
	}
	return f, nil
}

// wholeWord returns the format of the terms that every PMU has.
func wholeWord(name string) (format, bool) {
	word := slices.Index(configWords[:], name)
	return format{word: word, mask: math.MaxUint64}, word >= 0
}

// deposit spreads value over the format's bits, from the lowest upward.
func (f format) deposit(value uint64, config *Config) error {
	if width := bits.OnesCount64(f.mask); bits.Len64(value) > width {
		return fmt.Errorf("%#x does not fit in its %d bits", value, width)
	}
	for mask := f.mask; value != 0; mask, value = mask&(mask-1), value>>1 {
		config[f.word] |= (value & 1) << bits.TrailingZeros64(mask)
	}
	return nil
}
