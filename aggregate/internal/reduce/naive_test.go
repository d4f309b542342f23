package reduce

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"strobe/metric"
)

// This file computes reductions from raw rows by their definitions, with none
// of the package's arithmetic. It knows the filters, groups and derived metric
// of drawRule.

type rawSample struct {
	node string
	tick metric.Time
	x    float64
}

type rawCell struct {
	rows        int
	nodes, jobs map[string]bool
	samples     map[string][]rawSample
}

func naive(r Rule, tables map[string][]*metric.Table) map[rowKey]values {
	accumulators := map[rowKey]*rawCell{}
	for node, list := range tables {
		previous := new(metric.Table)
		for _, t := range list {
			end := origin
			for end < t.Time {
				end = end.Add(r.Window)
			}
			for _, row := range t.Rows {
				if len(r.Instances) > 0 && row.Instance == "b" {
					continue
				}
				for _, key := range naiveKeys(r.By, node, row.Job) {
					id := rowKey{end, key, row.Instance}
					if accumulators[id] == nil {
						accumulators[id] = &rawCell{nodes: map[string]bool{}, jobs: map[string]bool{}, samples: map[string][]rawSample{}}
					}
					accumulators[id].add(node, t.Time, row.Job, naiveSamples(r, previous, t, row))
				}
			}
			previous = t
		}
	}
	rows := map[rowKey]values{}
	for id, c := range accumulators {
		rows[id] = c.reduce(r)
	}
	return rows
}

func naiveKeys(by, node, job string) []string {
	switch {
	case by == metric.ByNode:
		return []string{node}
	case by == metric.ByCluster:
		return []string{""}
	case by == metric.ByJob && job != "":
		return []string{job}
	case by == metric.ByJob || node == "n6":
		return nil
	case node <= "n1":
		return []string{"pair", "most"}
	}
	return []string{"most"}
}

func naiveSamples(r Rule, previous, t *metric.Table, row metric.Row) map[string]float64 {
	samples := map[string]float64{}
	for i, m := range t.Schema.Metrics {
		if m.Type == metric.Text {
			continue
		}
		x, known := row.Get(i, m.Type).Float()
		if !known {
			x = math.NaN()
		}
		if m.Kind == metric.Counter {
			rise := x - naiveEarlier(previous, row.Instance, m)
			if rise < -float64(m.Slack) {
				rise = math.NaN()
			}
			x = max(rise, 0) / t.Time.At(t.Offset).Sub(previous.Time.At(previous.Offset)).Seconds()
		}
		samples[m.Name] = x
	}
	if len(r.Derived) > 0 {
		ops, hasOps := samples["ops"]
		level, hasLevel := samples["level"]
		samples["ratio"] = math.NaN()
		if hasOps && hasLevel && level != 0 {
			samples["ratio"] = ops / math.Abs(level)
		}
	}
	if len(r.Exclude) > 0 {
		delete(samples, "level")
	}
	return samples
}

func naiveEarlier(previous *metric.Table, instance string, m metric.Metric) float64 {
	for _, row := range previous.Rows {
		if i := previous.Schema.Index(m.Name); row.Instance == instance && i >= 0 && row.Known[i] {
			return float64(row.Bits[i])
		}
	}
	return math.NaN()
}

func (c *rawCell) add(node string, tick metric.Time, job string, samples map[string]float64) {
	c.rows++
	c.nodes[node], c.jobs[job] = true, true
	for name, x := range samples {
		list := c.samples[name]
		if !math.IsNaN(x) {
			list = append(list, rawSample{node, tick, x})
		}
		c.samples[name] = list
	}
}

func (c *rawCell) reduce(r Rule) values {
	row := values{"job_id": "", "samples": float64(c.rows), "nodes_seen": float64(len(c.nodes))}
	if len(c.jobs) == 1 && (r.By == metric.ByNode || r.By == metric.ByJob) {
		row["job_id"] = slices.Collect(maps.Keys(c.jobs))[0]
	}
	for name, samples := range c.samples {
		for _, op := range r.Ops {
			row[name+"_"+strings.ReplaceAll(op, ".", "_")] = naiveOp(r, op, samples)
		}
	}
	return row
}

func naiveOp(r Rule, op string, samples []rawSample) any {
	if len(samples) == 0 || op == "stddev" && len(samples) == 1 {
		return nil
	}
	var all []float64
	byNode := map[string][]float64{}
	latest := samples[0]
	for _, s := range samples {
		all, byNode[s.node] = append(all, s.x), append(byNode[s.node], s.x)
		if s.tick > latest.tick || s.tick == latest.tick && s.x > latest.x {
			latest = s
		}
	}
	slices.Sort(all)
	nodes := slices.Sorted(maps.Keys(byNode))
	var means []float64
	for _, node := range nodes {
		means = append(means, naiveMean(byNode[node]))
	}
	switch op {
	case "min":
		return all[0]
	case "max":
		return all[len(all)-1]
	case "mean":
		return naiveMean(all)
	case "last":
		return latest.x
	case "stddev":
		return naiveStddev(all)
	case "sum":
		if r.By == metric.ByNode {
			return naiveSum(all)
		}
		return naiveSum(means)
	case "outliers":
		return naiveOutliers(nodes, means, *r.OutlierSigma)
	}
	percent, _ := strconv.ParseFloat(op[1:], 64)
	return all[int(math.Ceil(percent*float64(len(all))/100))-1]
}

func naiveOutliers(nodes []string, means []float64, sigma float64) any {
	var found []string
	for i, node := range nodes {
		others := slices.Delete(slices.Clone(means), i, i+1)
		distance := math.Abs(means[i] - naiveMean(others))
		if len(nodes) >= 4 && distance > sigma*naiveStddev(others) && distance > 1e-9*math.Abs(naiveMean(others)) {
			found = append(found, node)
		}
	}
	if found == nil {
		return nil
	}
	return strings.Join(found, " ")
}

func naiveSum(xs []float64) (sum float64) {
	for _, x := range xs {
		sum += x
	}
	return sum
}

func naiveMean(xs []float64) float64 { return naiveSum(xs) / float64(len(xs)) }

func naiveStddev(xs []float64) float64 {
	mean, squares := naiveMean(xs), 0.0
	for _, x := range xs {
		squares += (x - mean) * (x - mean)
	}
	return math.Sqrt(squares / float64(len(xs)-1))
}
