package perf

import (
	"strings"

	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// naming holds the keys with which a site declares a column.
type naming struct {
	Name  string   `toml:"name"`
	Unit  string   `toml:"unit"`
	Scale *float64 `toml:"scale"`
}

func (n *naming) validate() error {
	if n.Name == "" {
		return tomlconf.Invalid("name", "is missing")
	}
	if n.Unit != "" && metric.Identifier(n.Unit) != n.Unit {
		return tomlconf.Invalid("unit", `must be in lower-case letters and digits, such as "bytes", not %.40q`, n.Unit)
	}
	if n.Scale != nil && *n.Scale <= 0 {
		return tomlconf.Invalid("scale", "must be above 0")
	}
	return tomlconf.Blame("name", metric.CheckMetricName(n.column(metric.Counter, "events", 1).Name))
}

// column declares the column, with the given unit and scale unless the site chose its own.
func (n *naming) column(kind metric.Kind, unit string, scale float64) column {
	// A scale makes sense only with its own unit.
	if n.Unit != "" && n.Unit != unit {
		unit, scale = n.Unit, 1
	}
	if n.Scale != nil {
		scale = *n.Scale
	}
	m := source.Gauge(strings.TrimSuffix(n.Name, "_"+unit), unit, "")
	m.Kind = kind
	return newColumn(m, scale)
}

// checkDistinct blames key, a list of columns, if they cannot share a set.
func checkDistinct(set, key string, columns []column) error {
	if err := schemaOf(set, columns).Validate(); err != nil && len(columns) > 0 {
		return tomlconf.Invalid(key, "%w", err)
	}
	return nil
}
