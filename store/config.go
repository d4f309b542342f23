// Package store keeps rows and jobs in a directory, and reads them back.
//
// One Writer appends to a journal, from which Parquet files, CSV files and the
// job index are built. Any number of Readers, in any process, see the files and
// the journal together. docs/contributing/formats.md has the layout.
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
	"strobe/metric"
)

// Format is a kind of file that a store writes.
type Format string

// The formats.
const (
	Parquet Format = "parquet"
	CSV     Format = "csv"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error {
	*f = Format(text)
	if *f != Parquet && *f != CSV {
		return fmt.Errorf("there is no format %q; use %q or %q", text, Parquet, CSV)
	}
	return nil
}

// Config is the [store] section.
type Config struct {
	// Dir is the store's directory, which is made with mode 0750. One root holds it at a time.
	Dir string `toml:"dir"`
	// Formats are `"parquet"`, `"csv"` or both. Queries do not read CSV, so without Parquet the journal is kept for them.
	//
	// If nil, they are what the store last wrote, or Parquet for a new store.
	Formats []Format `toml:"formats"`
	// FlushInterval is the longest that rows wait in the journal for Parquet, from `1s` to `1h`.
	FlushInterval time.Duration `toml:"flush_interval"`
	// CSVRoll is the period that one CSV file covers, in whole seconds that divide a day.
	CSVRoll time.Duration `toml:"csv_roll"`
	// Sets has the settings of a set that differs from the rest.
	//
	// If neither it nor Formats is set, they are what the store last had.
	Sets map[string]SetConfig `toml:"sets"`
	// Retention says how long data is kept. Ages are written like `"36h"`, `"30d"`, `"8w"` or `"2y"`, and are at least an hour.
	// With no key set, nothing is deleted.
	Retention Retention `toml:"retention"`
	// Sums returns the Summer whose sums are rolled up beside a set, or nil.
	Sums func(*metric.Schema) Summer `toml:"-"`
	// Figurer gives the figures of the run table. Without it, the Writer leaves the table as it is.
	Figurer Figurer `toml:"-"`

	// noCompaction is for a writer that runs only to adopt an import, and knows no Sums.
	noCompaction bool
}

// SetConfig is a [store.sets.NAME] section.
type SetConfig struct {
	// Formats are `"parquet"`, `"csv"` or both, for this set. It is required.
	Formats []Format `toml:"formats"`
}

// Validate reports an impossible value.
func (c *SetConfig) Validate() error {
	if len(c.Formats) == 0 {
		return tomlconf.Invalid("formats", "needs %q, %q or both", Parquet, CSV)
	}
	return nil
}

// formats returns those for a store whose manifest is m.
func (c *Config) formats(m *manifest) (formats []Format, bySet map[string][]Format) {
	formats = c.Formats
	if formats == nil {
		formats = m.Formats
		if c.Sets == nil {
			return formats, m.SetFormats
		}
	}
	bySet = map[string][]Format{}
	for name, set := range c.Sets {
		bySet[name] = set.Formats
	}
	return formats, bySet
}

// DefaultConfig returns the defaults for a store in dir.
func DefaultConfig(dir string) Config {
	return Config{Dir: dir, FlushInterval: 5 * time.Minute, CSVRoll: time.Hour}
}

// Validate reports an impossible value.
func (c *Config) Validate() error {
	const day = 24 * time.Hour
	switch {
	case c.Dir == "":
		return tomlconf.Invalid("dir", "must name a directory, such as \"/var/lib/strobe\"")
	case c.Formats != nil && len(c.Formats) == 0:
		return tomlconf.Invalid("formats", "needs %q, %q or both", Parquet, CSV)
	case c.CSVRoll < time.Second || c.CSVRoll%time.Second != 0 || day%c.CSVRoll != 0:
		return tomlconf.Invalid("csv_roll", "must be whole seconds that divide a day, such as \"10m\" or \"24h\", not %s", c.CSVRoll)
	}
	for name, set := range c.Sets {
		if err := cmp.Or(metric.CheckSetName(name), set.Validate()); err != nil {
			return tomlconf.Invalid("sets", "%v", err)
		}
	}
	return cmp.Or(tomlconf.CheckRange("flush_interval", c.FlushInterval, time.Second, time.Hour), c.Retention.Validate())
}

// Retention is the [store.retention] section. What is unset is no limit, so
// the zero value deletes nothing.
type Retention struct {
	// Raw is how long raw rows are kept. The default is for ever.
	Raw Age `toml:"raw"`
	// CSV is how long CSV files are kept. The default is the same as `raw`.
	CSV Age `toml:"csv"`
	// Minute is how long roll-ups of a minute are kept, and also gaps and reduced sets. It cannot be shorter than `raw`. The
	// default is for ever.
	Minute Age `toml:"rollup_1m"`
	// TenMinutes is how long roll-ups of ten minutes are kept. It cannot be shorter than `rollup_1m`. The default is for ever.
	TenMinutes Age `toml:"rollup_10m"`
	// Hour is how long roll-ups of an hour are kept. It cannot be shorter than `rollup_10m`. The default is for ever.
	Hour Age `toml:"rollup_1h"`
	// Jobs is how long a run and its scores are kept after its end. The default is for ever.
	Jobs Age `toml:"jobs"`
	// MaxSize is the most that the store's directories may take, and is at least `256MiB`. Old data is deleted to stay within
	// it.
	MaxSize units.Size `toml:"max_size"`
	// MinFree is the least free space to leave on the store's file system. Old data is deleted to keep it free.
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
