// Package fabric holds the samplers of high-speed interconnects.
package fabric

import (
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{infiniband(), slingshot()}
}

const bytesPerGigabit = 1e9 / 8

func linkRate(help string) metric.Metric {
	return source.Gauge("link_rate", "bytes_per_second", help)
}

// code declares a gauge whose values stand for states, and so have no unit.
func code(name, help string) metric.Metric {
	return metric.Metric{Name: name, Kind: metric.Gauge, Help: help}
}
