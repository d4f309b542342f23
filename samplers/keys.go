package samplers

import "strobe/samplers/internal/basic"

// MetricOfKey returns the metric that the set meminfo or vmstat makes of a key in
// the kernel's file, and what it multiplies the value by. It returns "" if it cannot tell.
func MetricOfKey(set, key string) (name string, scale uint64) { return basic.MetricOfKey(set, key) }

// KeyOfMetric is the inverse of MetricOfKey.
func KeyOfMetric(set, name string) (key string, scale uint64) { return basic.KeyOfMetric(set, name) }
