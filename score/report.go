package score

import (
	"cmp"
	"slices"
	"strings"

	"strobe/metric"
	"strobe/score/findings"
	"strobe/score/internal/calc"
)

// Report holds a job's scores. Its JSON form is stored on disk, and loses nothing.
type Report struct {
	// Job says which run this is.
	Job JobSummary `json:"job"`
	// Provisional means that the report can still change: the job is running, or rows or the scheduler's last word are due.
	//
	// That depends on when it is asked for, so Compute leaves it unset.
	Provisional bool `json:"provisional"`
	// Requests sets what the job asked for against what it used, for each of memory, time, CPUs and GPUs that is known.
	Requests []Request `json:"requests"`
	// Array describes the array or heterogeneous job that the report is of, or that the job is a task of.
	//
	// Compute leaves it unset.
	Array *Array `json:"array,omitempty"`
	// DurationSeconds is the time scored: so far, if the job is running. It leaves out suspensions.
	DurationSeconds float64 `json:"duration_seconds"`
	// Part is what was scored, if that is not the whole job.
	Part Part `json:"part,omitzero"`
	// Resources has the scores of each resource that was measured.
	Resources []Resource `json:"resources"`
	// Findings are what the job's owner could change. How the job ended comes first, and then the costliest. There may be
	// several of one kind.
	Findings []findings.Finding `json:"findings"`
	// Checked names the kinds of finding for which there was enough data.
	Checked []string `json:"checked"`
	// NotJudged says why the data allow no verdict on a kind, such as `hang`, and what would help.
	NotJudged []findings.Unjudged `json:"not_judged,omitempty"`
	// Conditions has [what else bears on the run's speed](#conditions), such as its waits and clocks. It is left out if too
	// little was measured.
	Conditions findings.Conditions `json:"conditions,omitempty"`
	// Pace says which node held the job up, if three or more nodes could be compared.
	Pace *findings.Pace `json:"pace,omitempty"`
	// Groups divides a job of 8 nodes or more by how they behaved. The largest group is first, and the eighth takes all that are
	// left.
	Groups []findings.Group `json:"groups"`
	// Lustre has what Lustre's servers counted for the job, for each file system.
	Lustre []LustreTotals `json:"lustre_servers"`
	// AppMetrics sums up the application's own metrics, 64 at most.
	AppMetrics []AppMetric `json:"app_metrics"`
	// MoreAppMetrics means that there were more than those.
	MoreAppMetrics bool `json:"more_app_metrics"`

	// WastedNodeHours is the job's share of each node's CPUs, times the hours measured, times the unused share of the best used
	// among `cpu`, `memory` and `gpu`. CPU goes by physical cores. It is nil unless the job's own CPU use, its share and its
	// GPUs are known.
	WastedNodeHours *float64 `json:"wasted_node_hours"`
	// WastedPct is that as a percentage of MeasuredNodeHours.
	WastedPct *float64 `json:"wasted_pct"`
	// MeasuredNodeHours is the job's part of its nodes in the time measured.
	MeasuredNodeHours *float64 `json:"measured_node_hours"`
	// EnergyJoules is the job's own energy. On a shared node it is that of its own GPUs and a share of the rest, by CPU time.
	EnergyJoules *float64 `json:"energy_joules"`
	// EnergyEstimated means that it includes such a share.
	EnergyEstimated bool `json:"energy_estimated"`
	EnergyBasis
	// CoveragePct is that of the best covered among `cpu`, `memory` and `gpu`.
	CoveragePct *float64 `json:"coverage_pct"`
	// Damaged means that the store has lost a record of the job.
	//
	// Compute leaves it unset.
	Damaged bool `json:"damaged,omitempty"`
}

// DamageWarning is what to tell the reader of a report that is Damaged.
const DamageWarning = "a record of this job is damaged or lost, so its nodes, times or names may be incomplete; `strobe store verify` names the file, unless the store has been repaired"

// JobSummary identifies a run of a job. What is unknown is nil.
type JobSummary struct {
	// ID is the job's ID, as its nodes know it.
	ID string `json:"id"`
	// Cluster, User and Name are the job's cluster, owner and name.
	Cluster *string `json:"cluster"`
	User    *string `json:"user"`
	Name    *string `json:"name"`
	// Start is when this run started.
	Start metric.Time `json:"start"`
	// End is when it ended, and nil while it is running.
	End *metric.Time `json:"end"`
	// Nodes are the names of its nodes.
	Nodes []string `json:"nodes"`
	// Running means that it has not ended.
	Running bool `json:"running"`

	// Aliases are its other IDs, such as `4211_7` for a task of an array.
	Aliases []string `json:"aliases"`
	// Account and Partition are those that the scheduler gives.
	Account   *string `json:"account"`
	Partition *string `json:"partition"`
	// Application is the executable that used most CPU, or else the job's name.
	Application *string `json:"application"`
	// State is the scheduler's, such as `COMPLETED` or `TIMEOUT`.
	State *string `json:"state"`
	// ExitCode is `STATUS:SIGNAL`.
	ExitCode *string `json:"exit_code"`

	// NodeCount is the number of its nodes. It is known also where the scheduler's record does not name them.
	NodeCount *int `json:"node_count"`
	// NodeHours is what the job is billed.
	NodeHours *float64 `json:"node_hours"`
	// SuspendedSeconds is for how long it was suspended.
	SuspendedSeconds float64 `json:"suspended_seconds"`
	// TimeLimitSeconds is its time limit.
	TimeLimitSeconds *int `json:"time_limit_seconds"`
}

// Reference returns ID@START, which names this run alone.
func (j *JobSummary) Reference() string { return j.ID + "@" + j.Start.String() }

// Label returns the name by which users know the run: "9_13" for a task of an array, and otherwise its ID.
func (j *JobSummary) Label() string {
	if i := slices.IndexFunc(j.Aliases, func(alias string) bool { return strings.ContainsAny(alias, "_+") }); i >= 0 {
		return j.Aliases[i]
	}
	return j.ID
}

// CountNodes returns how many nodes the job had, or 0 if that is unknown. Scores that an earlier release stored have no NodeCount.
func (j *JobSummary) CountNodes() int { return *cmp.Or(j.NodeCount, new(len(j.Nodes))) }

// Summarize returns the summary of a job.
func Summarize(job metric.Job) JobSummary {
	summary := JobSummary{
		ID: job.ID, Cluster: unlessEmpty(job.Cluster), User: unlessEmpty(job.User), Name: unlessEmpty(job.Name),
		Start: job.Start, Nodes: job.Nodes(), Running: job.Running,
		Aliases: append([]string{}, job.Aliases...), Account: unlessEmpty(job.Account), Partition: unlessEmpty(job.Partition),
		Application: unlessEmpty(cmp.Or(job.Application, job.Name)), State: unlessEmpty(job.State), ExitCode: unlessEmpty(job.ExitCode),
	}
	summary.SuspendedSeconds = job.SuspendedSeconds()
	summary.NodeHours = job.HoursWithin(metric.Period{To: metric.MaxTime}).Node
	if count := job.CountNodes(); count > 0 {
		summary.NodeCount = &count
	}
	if job.TimeLimitSeconds > 0 {
		summary.TimeLimitSeconds = new(job.TimeLimitSeconds)
	}
	if !job.Running {
		summary.End = new(job.End)
	}
	return summary
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// Resource holds the scores of one resource. A figure that is unknown is nil.
type Resource struct {
	// Name is the resource, such as `cpu`, `memory`, `gpu`, `power` or `lustre_read`.
	Name string `json:"resource"`
	// Instance is the file system or port, or `amd` for AMD's GPUs. It is empty for other resources.
	Instance string `json:"instance"`
	// Unit is that of `limit`, UsageValue and PeakValue: `cpus`, `bytes`, `bytes_per_second`, `watts` or `percent`.
	Unit string `json:"unit"`
	// Limit is how much one node could give the job.
	Limit *float64 `json:"limit"`
	// Shared means that the figures may include what other jobs did on the same nodes.
	Shared bool `json:"shared"`

	// UsagePct is the mean of the samples that are not zero, as a percentage of the limit. It is 0 if all are zero.
	UsagePct *float64 `json:"usage_pct"`
	// UsageScore is 1 below 10%, 2 below 20%, and so on to 10.
	UsageScore *int `json:"usage_score"`
	// PeakPct is the largest sample as a percentage of the limit, and may exceed 100. For a job's own memory it is the
	// high-water mark.
	PeakPct *float64 `json:"peak_pct"`
	// PeakScore is 1 below 10%, 2 below 20%, and so on to 10.
	PeakScore *int `json:"peak_score"`
	// SigmaPct is the sample standard deviation of the nodes' usage, as a percentage of its mean.
	SigmaPct *float64 `json:"sigma_pct"`
	// BalanceScore is 10 for a SigmaPct below 1, 9 below 4, 8 below 7, 7 below 10, 6 below 15, 5 below 20, 4 below 25, 3 below
	// 30, 2 below 35, and otherwise 1.
	BalanceScore *int `json:"balance_score"`
	// ActivityPct is the percentage of the samples that are not zero.
	ActivityPct *float64 `json:"activity_pct"`
	// MeanPct is the mean of all samples, zeros included, as a percentage of the limit. This is the efficiency.
	MeanPct *float64 `json:"mean_pct"`
	// CoveragePct is the percentage received of the samples that were due while the job held its nodes and was not suspended.
	CoveragePct *float64 `json:"coverage_pct"`

	// UsageValue and PeakValue are the usage and the peak as amounts on one node. They are known also when the limit is not.
	UsageValue *float64 `json:"usage_value"`
	PeakValue  *float64 `json:"peak_value"`
	// ResolutionSeconds is the coarsest sampling interval or window that was scored.
	ResolutionSeconds *float64 `json:"resolution_seconds"`
	// Reduced means that some nodes were scored from reductions or roll-ups, not from raw rows.
	Reduced bool `json:"reduced"`
	// EnergyJoules is the total of all nodes over the time measured. Only `power` has it.
	EnergyJoules *float64 `json:"energy_joules,omitempty"`
	// Subsecond means that some readings may have been less than a second apart, so that the stored peak is for administrators.
	// Only `power` has it.
	Subsecond *bool `json:"subsecond,omitempty"`
	// Measure is what `gpu` goes by: `sm_activity`, `utilization`, or `mixed` if only some GPUs or some of the time had an SM
	// activity.
	Measure string `json:"measure,omitempty"`
	// TimelinePct is MeanPct in each twentieth of the job's running time, or nil where nothing was measured. With no limit it is
	// relative to PeakValue.
	TimelinePct []*float64 `json:"timeline_pct"`

	// Reasons says why each figure that is nil is unknown, by its name.
	Reasons map[string]string `json:"reasons"`
}

// Figure is a number of a Resource, by its name in JSON. Value is nil if it is unknown.
type Figure struct {
	Name  string
	Value *float64
}

// Figures lists the numbers that every resource has.
func (r *Resource) Figures() []Figure {
	asFloat := func(score *int) *float64 {
		if score == nil {
			return nil
		}
		return new(float64(*score))
	}
	return []Figure{
		{"limit", r.Limit},
		{"usage_pct", r.UsagePct}, {"usage_score", asFloat(r.UsageScore)},
		{"peak_pct", r.PeakPct}, {"peak_score", asFloat(r.PeakScore)},
		{"sigma_pct", r.SigmaPct}, {"balance_score", asFloat(r.BalanceScore)},
		{"activity_pct", r.ActivityPct}, {"mean_pct", r.MeanPct}, {"coverage_pct", r.CoveragePct},
		{"usage_value", r.UsageValue}, {"peak_value", r.PeakValue}, {"resolution_seconds", r.ResolutionSeconds},
	}
}

func (r *Resource) explain(reason string, figures ...string) {
	for _, name := range figures {
		r.Reasons[name] = reason
	}
}

// explainRest gives a reason to every unknown figure that has none yet.
func (r *Resource) explainRest(reason string) {
	for _, f := range r.Figures() {
		if f.Value == nil && r.Reasons[f.Name] == "" {
			r.Reasons[f.Name] = reason
		}
	}
}

// Digest has the few figures of a report that lists of jobs show and sort by.
type Digest struct {
	// Findings are the kinds that the report has, each once.
	Findings []string `json:"findings"`
	// Costs has the most that a finding of each kind cost, in node-hours, where that is known and is this run's alone.
	// For `hang` it is the sum.
	Costs map[string]float64 `json:"costs,omitempty"`

	// WastedNodeHours, MeasuredNodeHours, EnergyJoules and CoveragePct are those of the [report](#score).
	WastedNodeHours   *float64 `json:"wasted_node_hours"`
	MeasuredNodeHours *float64 `json:"measured_node_hours,omitempty"`
	EnergyJoules      *float64 `json:"energy_joules"`
	CoveragePct       *float64 `json:"coverage_pct"`
	// Shared names the resources whose figures may include other jobs' use.
	Shared []string `json:"shared,omitempty"`
	// EnergyLacks names the parts of the job that had no meter.
	EnergyLacks []string `json:"energy_lacks,omitempty"`
	// Figures has a resource's percentages and scores, by resource and then by name, such as `cpu` and `usage_pct`. A resource
	// with instances is represented by its busiest.
	//
	// The names are those of FigureNames that are known.
	Figures map[string]map[string]float64 `json:"figures"`
	// Requests are those of the report.
	Requests []Request `json:"requests,omitempty"`
	// Conditions are [those of the report](#conditions).
	Conditions findings.Conditions `json:"conditions,omitempty"`
	// Pace is that of the report.
	Pace *findings.Pace `json:"pace,omitempty"`
	// Suspects has the likeliest node of each `hang` and `straggler`, unless the job brought that on itself.
	Suspects []findings.Suspect `json:"suspects,omitempty"`
}

// FigureNames returns the figures that a Digest may have for a resource.
func FigureNames() []string {
	return []string{"usage_pct", "usage_score", "peak_pct", "peak_score", "sigma_pct", "balance_score", "mean_pct"}
}

// ResourceNames returns the resources that a report may have, in its order.
func ResourceNames() []string {
	var names []string
	for _, f := range families() {
		for _, q := range f.quantities {
			names = append(names, q.Name)
		}
	}
	return names
}

// Digest returns r's digest.
func (r *Report) Digest() Digest {
	d := Digest{
		Findings: []string{}, WastedNodeHours: r.WastedNodeHours, EnergyJoules: r.EnergyJoules, CoveragePct: r.CoveragePct,
		EnergyLacks: r.EnergyLacks, Figures: map[string]map[string]float64{}, Requests: r.Requests, Conditions: r.Conditions, Pace: r.Pace,
		MeasuredNodeHours: r.MeasuredNodeHours, Costs: map[string]float64{}, Suspects: findings.Suspects(r.Findings),
	}
	for _, finding := range r.Findings {
		if !slices.Contains(d.Findings, finding.Kind) {
			d.Findings = append(d.Findings, finding.Kind)
		}
		switch {
		case finding.CostNodeHours == nil || finding.Kind == findings.RunVariation:
		case finding.Kind == findings.HangKind:
			// Hangs follow one another, while findings of another kind may be about the same time.
			d.Costs[finding.Kind] += *finding.CostNodeHours
		default:
			d.Costs[finding.Kind] = max(d.Costs[finding.Kind], *finding.CostNodeHours)
		}
	}
	busiest := map[string]float64{}
	for _, resource := range r.Resources {
		known := map[string]float64{}
		for _, f := range resource.Figures() {
			if f.Value != nil && slices.Contains(FigureNames(), f.Name) {
				const digits = 5
				known[f.Name] = *cmp.Or(calc.Round(*f.Value, digits), f.Value)
			}
		}
		switch resource.Measure {
		case MeasureSMActivity:
			known[findings.BySMActivity] = 1
		case MeasureMixed:
			known[findings.ByMixedMeasures] = 1
		}
		if resource.Shared && len(known) > 0 && !slices.Contains(d.Shared, resource.Name) {
			d.Shared = append(d.Shared, resource.Name)
		}
		var load float64
		if resource.UsageValue != nil && resource.ActivityPct != nil {
			load = *resource.UsageValue * *resource.ActivityPct
		}
		if len(known) > 0 && load >= busiest[resource.Name] {
			d.Figures[resource.Name], busiest[resource.Name] = known, load
		}
	}
	return d
}
