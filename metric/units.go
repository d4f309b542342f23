package metric

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Unit is a Metric's unit, taken apart.
type Unit struct {
	// Name is the unit without any "/s", and Base that without its prefix: "ms" and "seconds".
	Name, Base string
	// PerBase is how many of Name make one of Base. Divide by it: 3 ms times 0.001 is not 0.003 s.
	PerBase float64
	// IsRate means per second, as in the reductions of a counter.
	IsRate bool
}

// ParseUnit takes a unit apart. One that it does not know is its own base.
func ParseUnit(unit string) Unit {
	name, isRate := strings.CutSuffix(unit, "/s")
	switch name {
	case "ns":
		return Unit{name, "seconds", 1e9, isRate}
	case "us":
		return Unit{name, "seconds", 1e6, isRate}
	case "ms":
		return Unit{name, "seconds", 1e3, isRate}
	case "uj":
		return Unit{name, "joules", 1e6, isRate}
	case "uw":
		return Unit{name, "watts", 1e6, isRate}
	}
	return Unit{name, name, 1, isRate}
}

// ImpliedUnit returns the declared unit. Imported and derived metrics have no
// way to declare one, so for those it is the last word of the metric's name.
func (m Metric) ImpliedUnit() string {
	name := cmp.Or(m.Of, m.Name)
	return cmp.Or(m.Unit, name[strings.LastIndexByte(name, '_')+1:])
}

var (
	// energyWord also matches voltages and currents, in the spellings that imports and sites use.
	energyWord = regexp.MustCompile(`(?i)energy|power|joule|watt|rapl|volt|(^|[^a-z])([numk]?[jw]|k?wh|[um]?[av]|amps?|amperes?|pwr)([^a-z]|$)`)
	// meterSet matches the sets in which any column may be such a reading, such as a raw register.
	meterSet = regexp.MustCompile(`(?i)^(cray_pm|hwmon|msr)$|energy|power|rapl`)
)

// IsEnergy reports whether a column of s may hold energy, power, voltage or
// current. A metric declares that by its unit. Access control depends on the
// answer, and imports and sites' commands declare no unit, so a metric's name or
// its set's is enough too.
func (s *Schema) IsEnergy(m Metric) bool {
	if m.Type == Text {
		return false
	}
	return energyWord.MatchString(m.Unit) || energyWord.MatchString(m.Name) || meterSet.MatchString(cmp.Or(s.Reduces.Set, s.Set))
}

// MayHoldEnergy reports whether a set whose schema is unknown may have a column for which IsEnergy holds.
func MayHoldEnergy(set string) bool {
	return slices.Contains([]string{"nvidia_gpu", "amd_gpu", "uncore", "file", "exec"}, set) || meterSet.MatchString(set)
}
