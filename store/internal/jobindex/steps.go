package jobindex

import (
	"cmp"
	"slices"

	"strobe/metric"
)

// steps returns the run's steps, with the nodes' times and the scheduler's names.
func (d *runBuilder) steps(job *metric.Job) []metric.Step {
	byID := map[string]*metric.Step{}
	for i := range d.spans {
		span := &d.spans[i]
		if span.Step == "" {
			continue
		}
		step := byID[span.Step]
		if step == nil {
			step = &metric.Step{ID: span.Step, Start: span.From}
			byID[span.Step] = step
		}
		step.Name, step.Nodes = cmp.Or(step.Name, span.Name), append(step.Nodes, span.Node)
		step.Start, step.End, step.Running = min(step.Start, span.From), max(step.End, span.To), step.Running || span.Open
	}
	// Of the scheduler's words on a step, the last comes first.
	told := map[string]bool{}
	for i := range slices.Backward(d.phases) {
		for _, s := range d.phases[i].Steps {
			step := byID[s.ID]
			switch {
			case step == nil:
				s.Nodes = slices.Clone(s.Nodes)
				byID[s.ID] = &s
			case !told[s.ID]:
				step.Name, step.Nodes = cmp.Or(s.Name, step.Name), append(step.Nodes, s.Nodes...)
				if step.Running && !s.Running {
					step.End, step.Running = max(step.Start, s.End), false
				}
			}
			told[s.ID] = true
		}
	}
	var steps []metric.Step
	for _, step := range byID {
		if step.Running {
			step.End, step.Running = max(step.Start, job.End), job.Running
		}
		slices.Sort(step.Nodes)
		step.Nodes = slices.Compact(step.Nodes)
		steps = append(steps, *step)
	}
	slices.SortFunc(steps, func(a, b metric.Step) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
	return steps
}
