// Package store keeps rows and jobs in a directory, and reads them back.
//
// One Writer appends to a journal, from which Parquet files, CSV files and the
// job index are built. Any number of Readers, in any process, see the files and
// the journal together. docs/formats.md has the layout.
package store

import (
	"fmt"
	"time"

	"strobe/internal/tomlconf"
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
	if *f = Format(text); *f != Parquet && *f != CSV {
		return fmt.Errorf("there is no format %q; use %q or %q", text, Parquet, CSV)
	}
	return nil
}

// Config is the [store] section.
type Config struct {
	Dir string `toml:"dir"`
	// Formats are those that the store last wrote if unset, and Parquet for a new one.
	Formats []Format `toml:"formats"`
	// FlushInterval is the longest that rows wait in the journal for Parquet.
	FlushInterval time.Duration `toml:"flush_interval"`
	// CSVRoll is the period of time that a CSV file covers.
	CSVRoll time.Duration `toml:"csv_roll"`
	Outputs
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
	case c.FlushInterval < time.Second || c.FlushInterval > time.Hour:
		return tomlconf.Invalid("flush_interval", "must be from 1s to 1h, not %s", c.FlushInterval)
	case c.CSVRoll < time.Second || c.CSVRoll%time.Second != 0 || day%c.CSVRoll != 0:
		return tomlconf.Invalid("csv_roll", "must be whole seconds that divide a day, such as \"10m\" or \"24h\", not %s", c.CSVRoll)
	}
	return c.Outputs.validate()
}
