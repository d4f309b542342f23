package score

import (
	"slices"

	"strobe/metric"
)

// Efficiency has a FigureMean of each figure of many runs. The zero value is ready.
type Efficiency struct {
	means map[[2]string]*FigureMean
}

// FigureMean averages a figure of many runs. Each counts by how much of the resource it held in the time that
// was measured: core-hours, byte-hours or GPU-hours. If that is unknown of any, all count by node-hours. The zero value is ready.
type FigureMean struct {
	byAmount, byNodes weightedSum
	lacksAmount       bool
}

// UnknownCoveragePct is how much of a run counts towards a FigureMean if its scores do not say.
const UnknownCoveragePct = 100

type weightedSum struct{ sum, weight float64 }

func (m *weightedSum) add(value, weight float64) {
	m.sum += value * weight
	m.weight += weight
}

// Add takes 0 for hours that are unknown.
func (m *FigureMean) Add(value, amountHours, nodeHours, coveragePct float64) {
	measured := coveragePct / 100
	m.byAmount.add(value, measured*amountHours)
	m.byNodes.add(value, measured*nodeHours)
	m.lacksAmount = m.lacksAmount || amountHours == 0 && nodeHours > 0
}

// Mean returns nil if no run counts.
func (m *FigureMean) Mean() *float64 {
	mean := m.byAmount
	if m.lacksAmount {
		mean = m.byNodes
	}
	if mean.weight == 0 {
		return nil
	}
	return tidy(mean.sum / mean.weight)
}

// OwnFigure returns a figure, or nil if it is unknown or may include other jobs' use.
func (d *Digest) OwnFigure(resource, figure string) *float64 {
	value, known := d.Figures[resource][figure]
	if !known || slices.Contains(d.Shared, resource) {
		return nil
	}
	return &value
}

// Add counts a run's own figures, by the hours that it held.
func (e *Efficiency) Add(job *metric.Job, held metric.Hours, d *Digest) {
	if e.means == nil {
		e.means = map[[2]string]*FigureMean{}
	}
	coveragePct := float64(UnknownCoveragePct)
	if d.CoveragePct != nil {
		coveragePct = *d.CoveragePct
	}
	for resource, figures := range d.Figures {
		amount := AmountHours(resource, job, held)
		for figure := range figures {
			value, key := d.OwnFigure(resource, figure), [2]string{resource, figure}
			if value == nil {
				continue
			}
			if e.means[key] == nil {
				e.means[key] = &FigureMean{}
			}
			e.means[key].Add(*value, orZero(amount), orZero(held.Node), coveragePct)
		}
	}
}

// AmountHours returns how much of a resource a run held, times its hours, or nil if that is unknown.
func AmountHours(resource string, job *metric.Job, held metric.Hours) *float64 {
	switch resource {
	case "cpu":
		return held.Core
	case "gpu", "gpu_memory":
		return held.GPU
	case "memory":
		var perNode weightedSum
		for i := range job.Spans {
			perNode.add(float64(job.Spans[i].MemoryBytes), 1)
		}
		return new(perNode.sum / max(1, perNode.weight) * orZero(held.Node))
	}
	return nil
}

// Mean returns the mean of a figure such as "mean_pct", or nil if no run has it.
func (e *Efficiency) Mean(resource, figure string) *float64 {
	means := e.means[[2]string{resource, figure}]
	if means == nil {
		return nil
	}
	return means.Mean()
}

// Request returns the request for a resource, in which all is unknown if there is none. d may be nil.
func (d *Digest) Request(resource string) Request {
	if d != nil {
		if i := slices.IndexFunc(d.Requests, func(r Request) bool { return r.Resource == resource }); i >= 0 {
			return d.Requests[i]
		}
	}
	return Request{Resource: resource}
}
