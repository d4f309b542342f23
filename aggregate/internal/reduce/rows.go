package reduce

import (
	"slices"

	"strobe/metric"
)

// tableID is what the rows of one table have in common.
type tableID struct {
	end       metric.Time
	node, job string
	schema    *metric.Schema
}

// emitRows passes the entries' rows to emit, in as few tables as can hold them.
func (p *Plan) emitRows(entries []entry, emit func(node string, t *metric.Table) error) error {
	var order []tableID
	tables := map[tableID][]*entry{}
	schemas := map[*layout]*metric.Schema{}
	for i := range entries {
		e := &entries[i]
		if schemas[e.cell.layout] == nil {
			schemas[e.cell.layout] = p.schemaFor(e.cell.layout)
		}
		id := tableID{end: e.id.end, node: e.id.key, job: e.cell.job, schema: schemas[e.cell.layout]}
		if p.by == metric.ByJob || p.by == metric.ByCluster {
			id.node, id.job = metric.AllNodes, e.id.key
		}
		if tables[id] == nil {
			order = append(order, id)
		}
		tables[id] = append(tables[id], e)
	}

	t := metric.Table{Offset: metric.NoOffset, Interval: p.window}
	for _, id := range order {
		for chunk := range slices.Chunk(tables[id], min(metric.MaxRows, metric.MaxTableValues/len(id.schema.Metrics))) {
			t.Reset(id.schema)
			t.Time = id.end
			for _, e := range chunk {
				row := t.Add(e.id.instance)
				row.Job = id.job
				p.fillRow(row, e)
			}
			if err := emit(id.node, &t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) fillRow(row *metric.Row, e *entry) {
	c := e.cell
	means, at := c.nodeMeans(), 0
	for i := range c.stats {
		at = c.layout.seek(c.stats[i].name, at)
		for j, o := range p.ops {
			row.Set(at*len(p.ops)+j, p.result(o, &c.stats[i], means[at]))
		}
	}
	for i, count := range [countColumns]uint64{c.samples, c.nodesSeen(p), e.expected, e.revision} {
		row.SetUint(row.Len()-countColumns+i, count)
	}
}

func (p *Plan) result(o op, s *stat, named []nodeMean) metric.Value {
	var x float64
	switch o.Op {
	case metric.OpMin:
		x = s.min
	case metric.OpMax:
		x = s.max
	case metric.OpMean:
		x = s.sum / float64(s.count)
	case metric.OpSum:
		x = s.sum
		if p.by != metric.ByNode {
			x = s.means
			for _, n := range named {
				x += n.mean
			}
		}
	case metric.OpLast:
		x = s.last
	case metric.OpStddev:
		x = s.stddev()
	case metric.OpOutliers:
		return metric.TextValue(listNodes(outliers(named, p.sigma)))
	default:
		x = max(s.min, min(s.sketch.percentile(p.scale, o.rank, s.count), s.max))
	}
	return metric.FloatValue(x)
}
