package reduce

import (
	"cmp"
	"fmt"
	"sync"

	"strobe/internal/summary"
	"strobe/metric"
)

const (
	// countColumns is how many columns follow those of the metrics.
	countColumns = 4
	// maxCachedColumns bounds the memory that ever-changing layouts can take.
	maxCachedColumns = 1 << 16
)

// schemaCache gives equal layouts the same Schema, across all of a plan's
// Windows, because stores tell streams apart by that pointer.
type schemaCache struct {
	mu      sync.Mutex
	schemas map[string]*metric.Schema
	columns int
}

func (p *Plan) schemaFor(l *layout) *metric.Schema {
	key, _ := appendColumns(nil, []*layout{l})
	cache := &p.schemas
	cache.mu.Lock()
	defer cache.mu.Unlock()
	schema := cache.schemas[string(key)]
	if schema == nil {
		if cache.schemas == nil || cache.columns > maxCachedColumns {
			cache.schemas, cache.columns = map[string]*metric.Schema{}, 0
		}
		schema = p.newSchema(l)
		cache.schemas[string(key)] = schema
		cache.columns += len(schema.Metrics)
	}
	return schema
}

func (p *Plan) newSchema(l *layout) *metric.Schema {
	metrics := make([]metric.Metric, 0, len(l.columns)*len(p.ops)+countColumns)
	for _, c := range l.columns {
		for _, o := range p.ops {
			metrics = append(metrics, p.describe(c, o))
		}
	}
	metrics = append(metrics,
		metric.Metric{Name: metric.SamplesColumn, Kind: metric.Gauge, Help: "Rows that were reduced"},
		metric.Metric{Name: metric.NodesSeenColumn, Kind: metric.Gauge, Help: "Nodes that those rows came from"},
		metric.Metric{Name: metric.NodesExpectedColumn, Kind: metric.Gauge, Help: "Nodes that should have had rows"},
		metric.Metric{Name: metric.RevisionColumn, Kind: metric.Gauge, Help: "How often late data has replaced this row; take the highest"},
	)
	return &metric.Schema{Set: p.Name, Metrics: metrics, Reduces: metric.Reduction{Set: p.Set, By: p.By}}
}

func (p *Plan) describe(c *column, o summary.Op) metric.Metric {
	m := metric.Metric{Name: o.ColumnName(c.name), Kind: metric.Gauge, Type: metric.Float, Unit: c.unit, Of: c.name, Op: o.Op}
	subject := c.name
	if c.rate {
		subject, m.Unit = "the rate per second of "+c.name, cmp.Or(c.unit, "1")+"/s"
	}
	if o.Op == metric.OpSum && p.By != metric.ByNode {
		subject = "each node's mean of " + subject
	}
	m.Help = cmp.Or(opHelp[o.Op], fmt.Sprintf("Percentile %g of", o.Percentile())) + " " + subject
	if o.Op == metric.OpOutliers {
		m.Type = metric.Text
	}
	if m.Type == metric.Text || len(m.Unit) > metric.MaxNameBytes {
		m.Unit = ""
	}
	return m
}
