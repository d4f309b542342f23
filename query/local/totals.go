package local

import (
	"math"

	"strobe/metric"
	"strobe/query"
	"strobe/score"
)

// terms are what one run adds to a summary. What is unknown is NaN.
type terms [len(termNames)]float64

// The places in terms.
const (
	nodeHours = iota
	coreHours
	gpuHours
	byteHours
	energyJoules
	wastedNodeHours
	coveragePct
	// hasAllEnergy is 1 if it has, and NaN if not.
	hasAllEnergy
	// These count towards the efficiencies.
	cpuMeanPct
	gpuMeanPct
	memoryPeakPct
)

// termNames are those of the run table's figures. Some are keys to sort by too.
var termNames = [...]string{
	nodeHours: "node_hours", coreHours: "core_hours", gpuHours: "gpu_hours", byteHours: "byte_hours",
	energyJoules: "energy_joules", wastedNodeHours: "wasted_node_hours", coveragePct: "coverage_pct", hasAllEnergy: "has_all_energy",
	cpuMeanPct: "own_cpu_mean_pct", gpuMeanPct: "own_gpu_mean_pct", memoryPeakPct: "own_memory_peak_pct",
}

// termsOf takes the scores of what lies of the run in the period, or nil.
func termsOf(job *metric.Job, period metric.Period, scores *score.Digest) (t terms) {
	for i := range t {
		t[i] = math.NaN()
	}
	hours := job.HoursWithin(period)
	t[nodeHours], t[coreHours], t[gpuHours] = orNaN(hours.Node), orNaN(hours.Core), orNaN(hours.GPU)
	if scores == nil {
		return t
	}
	t[byteHours] = orNaN(score.AmountHours("memory", job, hours))
	for _, i := range [...]int{energyJoules, wastedNodeHours, coveragePct} {
		t[i] = orNaN(query.Figure(scores, termNames[i]))
	}
	if scores.EnergyJoules != nil && len(scores.EnergyLacks) == 0 {
		t[hasAllEnergy] = 1
	}
	t[cpuMeanPct], t[gpuMeanPct] = orNaN(scores.OwnFigure("cpu", "mean_pct")), orNaN(scores.OwnFigure("gpu", "mean_pct"))
	t[memoryPeakPct] = orNaN(scores.OwnFigure("memory", "peak_pct"))
	return t
}

// sum is unknown until something known has been added.
type sum struct {
	value float64
	known bool
}

func (s *sum) add(term float64) {
	if !math.IsNaN(term) {
		s.value += term
		s.known = true
	}
}

func (s sum) total() *float64 {
	if !s.known {
		return nil
	}
	return &s.value
}

func nanAs(x, instead float64) float64 {
	if math.IsNaN(x) {
		return instead
	}
	return x
}

// totals are those of one row of a summary.
type totals struct {
	jobs, lackingEnergy                            int
	nodeHours, coreHours, gpuHours, energy, wasted sum
	coveredNodeHours                               float64
	cpu, gpu, memory                               score.FigureMean
}

func (t *totals) add(run *terms) {
	t.jobs++
	t.nodeHours.add(run[nodeHours])
	t.coreHours.add(run[coreHours])
	t.gpuHours.add(run[gpuHours])
	t.energy.add(run[energyJoules])
	t.wasted.add(run[wastedNodeHours])
	if math.IsNaN(run[hasAllEnergy]) {
		t.lackingEnergy++
	}
	held := nanAs(run[nodeHours], 0)
	t.coveredNodeHours += held * (nanAs(run[coveragePct], 0) / 100)
	addTo := func(mean *score.FigureMean, value, amountHours float64) {
		if !math.IsNaN(value) {
			mean.Add(value, nanAs(amountHours, 0), held, nanAs(run[coveragePct], score.UnknownCoveragePct))
		}
	}
	addTo(&t.cpu, run[cpuMeanPct], run[coreHours])
	addTo(&t.gpu, run[gpuMeanPct], run[gpuHours])
	addTo(&t.memory, run[memoryPeakPct], run[byteHours])
}

func (t *totals) row(key string) query.SummaryRow {
	row := query.SummaryRow{
		Jobs: t.jobs, JobsLackingEnergy: t.lackingEnergy, EnergyJoules: t.energy.total(), WastedNodeHours: t.wasted.total(),
		NodeHours: t.nodeHours.total(), CoreHours: t.coreHours.total(), GPUHours: t.gpuHours.total(),
		CPUEfficiencyPct: t.cpu.Mean(), GPUEfficiencyPct: t.gpu.Mean(), MemoryEfficiencyPct: t.memory.Mean(),
	}
	if key != "" {
		row.Key = &key
	}
	if t.nodeHours.value > 0 {
		row.CoveragePct = new(100 * (t.coveredNodeHours / t.nodeHours.value))
	}
	return row
}
