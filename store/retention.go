package store

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"strobe/internal/tomlconf"
	"strobe/internal/units"
)

// Retention is the [store.retention] section. What is unset is no limit, so
// the zero value deletes nothing.
type Retention struct {
	Raw Age `toml:"raw"`
	// CSV is the same as Raw if unset.
	CSV        Age `toml:"csv"`
	Minute     Age `toml:"rollup_1m"`
	TenMinutes Age `toml:"rollup_10m"`
	Hour       Age `toml:"rollup_1h"`
	// MaxSize bounds the store's directory, and MinFree the room left on its file system.
	MaxSize units.Size `toml:"max_size"`
	MinFree units.Size `toml:"min_free"`
}

// Age is a duration that may also be written in days, weeks or years.
type Age time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Age) UnmarshalText(text []byte) error {
	const day = 24 * time.Hour
	compact := strings.ReplaceAll(string(text), " ", "")
	age, err := time.ParseDuration(compact)
	for suffix, unit := range map[string]time.Duration{"d": day, "w": 7 * day, "y": 365 * day} {
		if number, ok := strings.CutSuffix(compact, suffix); ok {
			if count, notNumber := strconv.ParseFloat(number, 64); notNumber == nil && count > 0 && count < float64(math.MaxInt64/unit) {
				age, err = time.Duration(count*float64(unit)), nil
			}
		}
	}
	if err != nil || age < time.Hour {
		return fmt.Errorf("%.40q is not an age from \"1h\" to \"290y\", such as \"36h\", \"30d\", \"8w\" or \"2y\"; leave the key out for no limit", text)
	}
	*a = Age(age)
	return nil
}

// ages returns that of raw rows and each roll-up.
func (r *Retention) ages() []Age { return []Age{r.Raw, r.Minute, r.TenMinutes, r.Hour} }

// Validate reports an impossible value.
func (r *Retention) Validate() error {
	// The journal alone may take this much, so less is a slip that would delete every row.
	if least := units.Size(256 << 20); r.MaxSize != 0 && r.MaxSize < least {
		return tomlconf.Invalid("max_size", "must be at least %s, not %s", least, r.MaxSize)
	}
	keys, ages := []string{"raw", "rollup_1m", "rollup_10m", "rollup_1h"}, r.ages()
	for i := 1; i < len(ages); i++ {
		if cmp.Or(ages[i], math.MaxInt64) < cmp.Or(ages[i-1], math.MaxInt64) {
			return tomlconf.Invalid(keys[i], "must be no shorter than %s, which it stands in for, and an age that is not set is for ever", keys[i-1])
		}
	}
	return nil
}
