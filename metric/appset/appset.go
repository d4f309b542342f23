// Package appset declares the set of applications' own metrics, for those who
// write it and those who read it.
package appset

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"strobe/metric"
)

// Schema has a row for each series. Like every schema, it is never changed.
var Schema = &metric.Schema{Set: "app", Metrics: []metric.Metric{
	Value:    {Name: "value", Kind: metric.Gauge, Type: metric.Float, Help: "A gauge's last value. For a phase, 1 while the process is in it and otherwise 0"},
	Count:    {Name: "count", Kind: metric.Counter, Type: metric.Float, Unit: "count", Help: "A counter's sum"},
	Calls:    {Name: "calls", Kind: metric.Counter, Unit: "calls", Help: "How often a timer, phase or MPI operation has ended"},
	Duration: {Name: "duration_ns", Kind: metric.Counter, Unit: "ns", Help: "The time spent in it, a call that is under way included"},
	Bytes:    {Name: "bytes", Kind: metric.Counter, Unit: "bytes", Help: "What an MPI operation has moved"},
	User:     {Name: "user", Kind: metric.Gauge, Type: metric.Text, Help: "Whose processes publish the series: a name in /etc/passwd, or else a number"},
}}

// The columns of Schema.
const (
	Value = iota
	Count
	Calls
	Duration
	Bytes
	User
)

// The names and tags that Strobe gives a meaning.
const (
	// Phase series have the tag PhaseTag.
	Phase    = "phase"
	PhaseTag = "name"
	// MPI series have the tag OperationTag, such as "allreduce".
	MPI          = "mpi"
	OperationTag = "op"
	RankTag      = "rank"
	// OwnerTag is added by the daemon when another user or job has the instance already.
	OwnerTag = "_owner"
)

// Instance returns a series' instance, such as "residual{rank=3,solver=cg}".
// Neither the name nor a tag may hold any of "{},=".
func Instance(name string, tags map[string]string) string {
	if len(tags) == 0 {
		return name
	}
	pairs := make([]string, 0, len(tags))
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		pairs = append(pairs, key+"="+tags[key])
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

// Parse is the inverse of Instance.
func Parse(instance string) (name string, tags map[string]string) {
	name, list, _ := strings.Cut(strings.TrimSuffix(instance, "}"), "{")
	tags = map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			tags[key] = value
		}
	}
	return name, tags
}

// ParseRanked is Parse for readers that put a job's ranks together. It returns the rank
// apart, if there is one, and drops OwnerTag, which only says that another job had the name first.
func ParseRanked(instance string) (name string, tags map[string]string, rank string) {
	name, tags = Parse(instance)
	rank = tags[RankTag]
	delete(tags, RankTag)
	delete(tags, OwnerTag)
	return name, tags, rank
}

// ParseStrict is Parse for text that an application wrote. The tags may be in any order.
func ParseStrict(instance string) (name string, tags map[string]string, err error) {
	name, list, tagged := strings.Cut(instance, "{")
	if err := CheckName(name); err != nil {
		return "", nil, err
	}
	tags = map[string]string{}
	if !tagged {
		return name, tags, nil
	}
	list, closed := strings.CutSuffix(list, "}")
	if !closed {
		return "", nil, errors.New("the tags lack their closing }")
	}
	for pair := range strings.SplitSeq(list, ",") {
		if err := AddTag(tags, pair); err != nil {
			return "", nil, err
		}
	}
	return name, tags, nil
}

// AddTag adds a tag that is written as KEY=VALUE.
func AddTag(tags map[string]string, pair string) error {
	key, value, _ := strings.Cut(pair, "=")
	if err := CheckName(key); err != nil {
		return fmt.Errorf("tag %q: %w", pair, err)
	}
	forbidden := func(r rune) bool { return strings.ContainsRune("{},=", r) || !unicode.IsPrint(r) }
	if value == "" || !utf8.ValidString(value) || strings.ContainsFunc(value, forbidden) {
		return fmt.Errorf("tag %q must be KEY=VALUE, with a value of printable UTF-8 and none of { } , =", pair)
	}
	if _, repeated := tags[key]; repeated {
		return fmt.Errorf("tag %q is given twice", key)
	}
	if key == RankTag && !isRank(value) {
		return fmt.Errorf("tag %q must be a whole number from 0 to 999999999, with no leading zero", pair)
	}
	tags[key] = value
	return nil
}

// CheckName reports why name cannot name a series or a tag.
func CheckName(name string) error {
	valid := name != ""
	for i, r := range name {
		letter := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		valid = valid && (letter || i > 0 && strings.ContainsRune("0123456789_.:/-", r))
	}
	if !valid {
		return fmt.Errorf("name %q must start with a letter from A to Z, and go on with letters, digits or _ . : / -", name)
	}
	return nil
}

func isRank(text string) bool {
	return len(text) <= 9 && strings.Trim(text, "0123456789") == "" && (text == "0" || text[0] != '0')
}
