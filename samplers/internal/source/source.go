// Package source holds what every sampler is made of: the interface, files
// that are reread without allocating, and parsers that work on bytes in place.
package source

import (
	"path/filepath"
	"strings"
	"time"

	"strobe/metric"
)

// Sampler turns one source into the rows of one set. Its methods are called
// from one goroutine at a time.
type Sampler interface {
	// Sample resets t to the current schema and adds a row for each instance
	// that exists now. What cannot be read stays null. The rows are kept even
	// if there is an error, which says what was missed; with an error and no
	// rows, the caller repeats the last instances as nulls.
	Sample(t *metric.Table) error
	// Close releases the source. That was only read, so nothing can be lost.
	Close()
}

// Rescanner is a Sampler that finds its instances by listing directories.
// Rescan is called every few seconds, between reads, and may allocate. It
// keeps the files and state of instances that are still there.
type Rescanner interface {
	Rescan() error
}

// Peeker is a Sampler whose rows depend on when it was last read. Peek is Sample for the
// flight recorder: it leaves the rows of the next Sample as they would have been.
type Peeker interface {
	Peek(t *metric.Table) error
}

// Peek reads one of metric.RecordableSets between its ticks.
func Peek(s Sampler, t *metric.Table) error {
	if peeker, ok := s.(Peeker); ok {
		return peeker.Peek(t)
	}
	return s.Sample(t)
}

// Definition declares a sampler. The metric reference is generated from it.
type Definition struct {
	// Name names the sampler, its set and its TOML table.
	Name string
	// Help says what is read, and from where, in a sentence or two.
	Help string
	// Instance says what a row stands for; empty if there is a single row.
	Instance string
	// Metrics are the columns that are known in advance.
	Metrics []metric.Metric
	// Extra says how further columns are named, if the host decides on some.
	Extra string
	// Describe, if set, declares such a column from its name alone, so that it
	// keeps its kind through a CSV file.
	Describe func(name string) (metric.Metric, bool)

	// MinInterval slows a costly source down: it is the default interval
	// wherever the node's is shorter.
	MinInterval time.Duration
	// MaxInterval is the longest time between reads that still gives right
	// values, or 0. With a longer interval, the reads in between are not stored.
	MaxInterval time.Duration
	// NeverBlocks promises that New, Rescan and Sample only read kernel memory
	// and are quick. Such samplers share the tick's goroutine on a live host.
	NeverBlocks bool
	// OptIn samplers run only if they are enabled by name.
	OptIn bool
	// Pushed sets have rows only when someone sends some, so `only` does not switch them off.
	Pushed bool
	// Eager samplers do not wait for their own first tick, but take the node's.
	Eager bool
	// OnChange sets are stored only when a value differs from the last reading.
	OnChange bool
	// StartsAfresh, if set, reports whether this host's counters may not follow on from those of an earlier daemon.
	StartsAfresh func(Env) bool

	// PartOf names an earlier sampler whose source this one shares. That one's
	// interval is its default, and enabled = false there switches both off.
	PartOf string

	// Options returns a pointer to a struct with the sampler's own TOML keys,
	// set to their defaults. It is nil if there are none.
	Options func() any
	// New finds the source. If this host lacks it, or denies it, the error
	// comes from Absent or Blocked. It is tried again every few seconds. It is nil
	// if the daemon provides the source.
	New func(Env) (Sampler, error)
	// Lacking, if set, spares those tries on a live host. It reports that a source which New found absent
	// must be so still, as while its driver is not loaded. It is quick, and never blocks.
	Lacking func(Env) bool
}

// Schema returns a schema of the declared metrics.
func (d Definition) Schema() *metric.Schema {
	return &metric.Schema{Set: d.Name, Metrics: d.Metrics}
}

// Open calls New, with the declared schema in env.
func (d Definition) Open(env Env) (Sampler, error) {
	env.Schema = d.Schema()
	return d.New(env)
}

// Env is what a sampler is opened with.
type Env struct {
	// Root is the directory that holds proc and sys.
	Root string
	// Secrets are files that a command run by the sampler must not be able to read.
	Secrets []string
	// Filter selects instances or, in a set without any, metrics.
	Filter Filter
	// Interval is the time between reads.
	Interval time.Duration
	// IntervalIsOwn says that it comes from the sampler's table, and is not a default.
	IntervalIsOwn bool
	// JobOf returns the job of a process, or "".
	JobOf func(pid int) string
	// Whole is the Env of the sampler that this one is PartOf.
	Whole *Env
	// Options is what Definition.Options returned, filled in from TOML.
	Options any
	// Schema has the set's name and its declared metrics.
	Schema *metric.Schema
}

// Path returns a path under the root.
func (e Env) Path(elements ...string) string {
	return filepath.Join(e.Root, filepath.Join(elements...))
}

// MicrosPerMilli converts the time that I/O requests take, which is in
// microseconds in every set.
const MicrosPerMilli = 1000

// Counter declares an unsigned counter named stem_unit, or just unit. Like its kin, it is not inlined:
// hundreds of calls that run once would each get a copy, and the program is most of strobed's memory.
//
//go:noinline
func Counter(stem, unit, help string) metric.Metric {
	m := Gauge(stem, unit, help)
	m.Kind = metric.Counter
	return m
}

// Gauge declares an unsigned gauge named stem_unit, or just unit.
//
//go:noinline
func Gauge(stem, unit, help string) metric.Metric {
	name := unit
	if stem != "" {
		name = stem + "_" + unit
	}
	return metric.Metric{Name: name, Kind: metric.Gauge, Unit: unit, Help: help}
}

// CutUnit splits a metric's name before its last word.
func CutUnit(name string) (stem, unit string) {
	cut := strings.LastIndexByte(name, '_')
	return name[:max(cut, 0)], name[cut+1:]
}

// FloatGauge declares a gauge with fractions, named stem_unit.
//
//go:noinline
func FloatGauge(stem, unit, help string) metric.Metric {
	m := Gauge(stem, unit, help)
	m.Type = metric.Float
	return m
}

// Text declares a column of text.
func Text(name, help string) metric.Metric {
	return metric.Metric{Name: name, Kind: metric.Gauge, Type: metric.Text, Help: help}
}
