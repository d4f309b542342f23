package importer

import (
	"slices"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/metric/eventset"
	"strobe/metric/jobset"
	"strobe/metric/selfset"
	"strobe/samplers"
	"strobe/samplers/proctree"
)

// declaredSets are those that are written by other means than a sampler.
var declaredSets = []*metric.Schema{proctree.Schema, jobset.Jobs, jobset.Steps, appset.Schema, selfset.Aggregator, selfset.Outputs, eventset.Schema}

// OwnSets names all the sets that Strobe gives a meaning.
func OwnSets() []string {
	names := slices.Concat(samplers.Names(), []string{metric.GapSet})
	for _, schema := range declaredSets {
		names = append(names, schema.Set)
	}
	return names
}

// declaration returns what Strobe itself says of a column.
func declaration(set, name string) (metric.Metric, bool) {
	for _, schema := range declaredSets {
		if i := schema.Index(name); i >= 0 && set == schema.Set {
			return schema.Metrics[i], true
		}
	}
	return samplers.Describe(set, name)
}
