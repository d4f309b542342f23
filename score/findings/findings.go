// Package findings says what the owner of a job could change. Each kind of finding
// reads the same measurements and changes nothing. They are then reconciled, and sorted by cost.
// docs/users/findings.md describes them all.
package findings

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"strobe/internal/words"
	"strobe/metric"
	"strobe/quantity"
	"strobe/score/faults"
	"strobe/score/internal/calc"
	"strobe/score/internal/history"
	"strobe/score/internal/measure"
	"strobe/score/internal/signals"
	"strobe/store"
)

// Input is what findings are drawn from.
type Input struct {
	*measure.Results
	Config Config
	// Bandwidth is what each file system can deliver, in bytes a second, or 0.
	Bandwidth func(kind quantity.FileSystem, name string) float64
	// Figures are this run's. StoredFigures returns those in the digest of an earlier one.
	Figures       Figures
	StoredFigures func(context.Context, *store.Run) Figures
	// LatestRuns yields those of a query, the latest first.
	LatestRuns func(context.Context, history.Query) iter.Seq2[*store.Run, error]
	// ProfileOf describes an earlier run. It may have to read its rows.
	ProfileOf func(context.Context, *store.Run) (Profile, error)
	// HeldNodeHours is the job's share of each node times the hours for which it ran there, where that is known.
	HeldNodeHours map[string]float64
}

// Figures are a run's scores, by resource and name. They are nil if too little of the run was measured.
type Figures map[string]map[string]float64

// examiner looks for findings.
type examiner struct {
	Input
	at     thresholds
	limits faults.Limits
	// signals has the rows tick by tick, for hangs and stragglers.
	signals *signals.Reader
	checks  []check
	// verdicts has those of the checks that have run.
	verdicts map[string]verdict
	// These are read once, for the conditions and for several checks.
	waits, hotCPUs, hotGPUs []*measure.Use
	// pressures and clocks go by the names of their conditions.
	pressures, clocks map[string][]*measure.Use
	hardware          faults.Found
	conditions        Conditions
	// allStalls must not be called before the conditions' pressures have been read.
	allStalls func() (stalls []*stall, judged []*measure.FileSystem)
}

func newExaminer(in Input) *examiner {
	s := &examiner{Input: in, at: in.Config.thresholds(), limits: in.Config.FaultLimits(), signals: signals.NewReader(in.Job), verdicts: map[string]verdict{}}
	s.checks = checks()
	s.allStalls = sync.OnceValues(s.findStalls)
	return s
}

// verdict is the outcome of looking for one kind of finding.
type verdict struct {
	// checked means that there was enough data to look.
	checked  bool
	findings []Finding
	// unjudged says why there was not, where the job's owner would expect an answer.
	unjudged *Unjudged
}

// Unjudged is a kind of finding on which the data allow no verdict.
type Unjudged struct {
	// Kind is the kind of finding.
	Kind string `json:"kind"`
	// Reason says what is lacking, in whole sentences.
	Reason string `json:"reason"`
	// Remedy says what would help.
	Remedy string `json:"remedy"`
}

func (v *verdict) add(f Finding) { v.checked, v.findings = true, append(v.findings, f) }

type check struct {
	kind string
	run  func(*examiner, context.Context) (verdict, error)
}

// The kinds of finding that others refer to.
const (
	nodeFault      = "node_fault"
	outOfMemory    = "out_of_memory"
	timeout        = "timeout"
	failed         = "failed"
	hang           = "hang"
	memoryGrowth   = "memory_growth"
	memoryPressure = "memory_pressure"
	idle           = "idle"
	imbalance      = "imbalance"
	mpiImbalance   = "mpi_imbalance"
	gpuUnderfilled = "gpu_underfilled"
	badPinning     = "bad_pinning"
	straggler      = "straggler"
	slowNode       = "slow_node"
	ioStall        = "io_stall"
	contention     = "contention"
	metadataHeavy  = "metadata_heavy"
	smallIO        = "small_io"
	bandwidthBound = "memory_bandwidth_bound"
	fewerNodes     = "fewer_nodes"
)

// checks are in the order of findings that cost the same: what ends a job, what
// wastes it, and then what slows it.
func checks() []check {
	return []check{
		{nodeFault, (*examiner).nodeFault},
		{outOfMemory, (*examiner).outOfMemory},
		{timeout, (*examiner).timeout},
		{failed, (*examiner).failed},
		{hang, (*examiner).hang},
		{memoryGrowth, (*examiner).memoryGrowth},
		{memoryPressure, (*examiner).memoryPressure},
		{idle, (*examiner).idle},
		{imbalance, (*examiner).imbalance},
		{mpiImbalance, (*examiner).mpiImbalance},
		{gpuUnderfilled, (*examiner).gpuUnderfilled},
		{badPinning, (*examiner).badPinning},
		{straggler, (*examiner).straggler},
		{slowNode, (*examiner).slowNode},
		{"single_node_io", (*examiner).singleNodeIO},
		{ioStall, (*examiner).ioStall},
		{contention, (*examiner).contention},
		{"fabric_contention", (*examiner).fabricContention},
		{metadataHeavy, (*examiner).metadataHeavy},
		{smallIO, (*examiner).smallIO},
		{bandwidthBound, (*examiner).bandwidthBound},
		{RunVariation, (*examiner).runVariation},
		{fewerNodes, (*examiner).fewerNodes},
	}
}

// Kinds returns the kinds of finding.
func Kinds() []string {
	all := checks()
	kinds := make([]string, 0, len(all)+2)
	for _, c := range all {
		kinds = append(kinds, c.kind)
	}
	return append(kinds, MemoryOverrequest, TimeOverrequest)
}

// Result is what Find has learnt of a job.
type Result struct {
	// Findings are in the order of Sort.
	Findings []Finding
	// Checked has the kinds for which there was enough data to look.
	Checked    []string
	Unjudged   []Unjudged
	Conditions Conditions
	Pace       *Pace
}

// Find looks for all the kinds that are not skipped.
func Find(ctx context.Context, in Input) (Result, error) {
	s := newExaminer(in)
	if err := s.readShared(ctx); err != nil {
		return Result{}, err
	}
	var found []Finding
	var unjudged []Unjudged
	checked := []string{}
	for _, c := range s.checks {
		kind := c.kind
		if slices.Contains(in.Config.SkipFindings, kind) {
			continue
		}
		v, err := s.check(ctx, kind)
		if err != nil {
			return Result{}, err
		}
		if v.checked {
			checked = append(checked, kind)
		}
		if v.unjudged != nil {
			unjudged = append(unjudged, Unjudged{kind, v.unjudged.Reason, v.unjudged.Remedy})
		}
		found = append(found, v.findings...)
	}
	found, err := s.reconcile(ctx, found)
	Sort(found)
	return Result{Findings: found, Checked: checked, Unjudged: unjudged, Conditions: s.conditions, Pace: s.pace()}, err
}

// FindUnmeasured returns the findings that Find gives for a job that has no rows.
func FindUnmeasured(ctx context.Context, in Input) ([]Finding, error) {
	s := newExaminer(in)
	var found []Finding
	for _, kind := range unmeasuredKinds() {
		if slices.Contains(in.Config.SkipFindings, kind) {
			continue
		}
		v, err := s.check(ctx, kind)
		if err != nil {
			return nil, err
		}
		found = append(found, v.findings...)
	}
	found, err := s.reconcile(ctx, found)
	Sort(found)
	return found, err
}

// unmeasuredKinds are those that can follow from the scheduler's records alone.
func unmeasuredKinds() []string {
	return []string{nodeFault, outOfMemory, timeout, failed, RunVariation}
}

func (s *examiner) readShared(ctx context.Context) (err error) {
	s.waits, err = s.diskWaits(ctx)
	if err != nil {
		return err
	}
	if err := s.readThrottling(ctx); err != nil {
		return err
	}
	if err := s.readFaults(ctx); err != nil {
		return err
	}
	s.conditions, err = s.measureConditions(ctx)
	return err
}

// check returns the verdict on one kind, before it is reconciled with others. Each check runs once.
func (s *examiner) check(ctx context.Context, kind string) (verdict, error) {
	if v, done := s.verdicts[kind]; done || s.NoRows && !slices.Contains(unmeasuredKinds(), kind) {
		return v, nil
	}
	v, err := s.checks[slices.IndexFunc(s.checks, func(c check) bool { return c.kind == kind })].run(s, ctx)
	for i := range v.findings {
		v.findings[i].Kind = kind
	}
	s.verdicts[kind] = v
	return v, err
}

// evidence is a finding's figures, by names that end in their unit.
type evidence map[string]float64

// addTo leaves out what JSON cannot hold.
func (e evidence) addTo(figures map[string]float64) {
	for name, value := range e {
		const digits = 6
		if rounded := calc.Round(value, digits); rounded != nil {
			figures[name] = *rounded
		}
	}
}

func newFinding(resource string, nodes []string, period metric.Period, figures evidence) Finding {
	f := Finding{Resource: resource, Nodes: append([]string{}, nodes...), From: period.From, To: period.To, Evidence: map[string]float64{}}
	figures.addTo(f.Evidence)
	return f
}

// findingOn is a finding about some nodes, for all the time that the job held them.
func findingOn(resource string, uses []*measure.Use, figures evidence) Finding {
	var period metric.Period
	for _, u := range uses {
		period = period.Widen(u.Period)
	}
	return newFinding(resource, nodesOf(uses), period, figures)
}

// findingWhileActive is findingOn for the time in which the uses were not zero.
func findingWhileActive(resource string, uses []*measure.Use, figures evidence) Finding {
	var period metric.Period
	for _, u := range uses {
		period = period.Widen(u.Active)
	}
	return newFinding(resource, nodesOf(uses), period, figures)
}

func (f Finding) saying(format string, args ...any) Finding {
	f.Message = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) advising(format string, args ...any) Finding {
	f.Advice = fmt.Sprintf(format, args...)
	return f
}

func nameUses(uses []*measure.Use) string { return words.Nodes(nodesOf(uses)) }

// Finding is something about a job that its owner could change.
type Finding struct {
	// Kind is one of the [kinds of finding](../users/findings.md).
	Kind string `json:"kind"`
	// Message gives the evidence in plain words.
	Message string `json:"message"`
	// Advice says what to try.
	Advice string `json:"advice"`
	// Nodes are the nodes that it is about. For a `hang` or a `straggler` they are the suspects, the likeliest first, and may be
	// none.
	Nodes []string `json:"nodes"`
	// From and To are the period that it is about. A hang's period begins when the job stopped.
	From metric.Time `json:"from"`
	To   metric.Time `json:"to"`
	// CostNodeHours estimates how much of what the job held was lost to this, if that can be told. Two findings may describe the
	// same loss, so costs do not add up.
	CostNodeHours *float64 `json:"cost_node_hours,omitempty"`
	// Resource is the resource that the evidence is of, if there is one.
	Resource string `json:"resource,omitempty"`
	// Evidence has the figures behind the message, by names that end in their unit.
	Evidence map[string]float64 `json:"evidence"`
	// Ranks are the MPI ranks that it is about, the worst first and 100 at most.
	Ranks []int `json:"ranks,omitempty"`
	// GPUs has the addresses of the GPUs that a `straggler` is about, on the first of its nodes.
	GPUs []string `json:"gpus,omitempty"`
	// MayBeSlow is the node that a `straggler` waited for, and does not blame only because serial work would fall to it.
	MayBeSlow string `json:"may_be_slow,omitempty"`
	// EarlierRuns are the runs that a `run_variation` compares with, the latest first.
	EarlierRuns []string `json:"earlier_runs,omitempty"`
	// Causes are the causes of a `run_variation` or a `straggler`, the weightiest first: `nodes`, `io`, `waiting`, `clocks` or
	// `neighbours`, and for a straggler also `heat`, `memory` or `link`.
	Causes []string `json:"causes,omitempty"`
	// Picture shows the evidence of a `hang` or a `straggler` as curves.
	Picture *Picture `json:"picture,omitempty"`
	// OtherJobs names other jobs that took part. A server shows them to staff only.
	OtherJobs []string `json:"other_jobs,omitempty"`
}

// Group is some of a job's nodes that behaved alike.
type Group struct {
	// Nodes are nodes that stand out in the same resources and direction.
	Nodes []string `json:"nodes"`
	// Differs names the resources in which they differ from the largest group. It has `coverage` for nodes with too little data
	// to tell.
	Differs []string `json:"differs"`
}

// readUses is ReadFirst for a quantity that has no limit.
func (s *examiner) readUses(ctx context.Context, nodes []string, q quantity.Quantity) ([]*measure.Use, error) {
	if len(nodes) == 0 || !s.MayHave(q) {
		return nil, nil
	}
	tracks, err := s.ReadFirst(ctx, nodes, s.Probes(q)...)
	return s.Uses(tracks, nil), err
}

// limited returns the uses whose limit is known.
func limited(m *measure.Resource) []*measure.Use {
	return calc.Filter(m.Uses, func(u *measure.Use) bool { return u.Limit > 0 })
}

func totalOf(uses []*measure.Use) float64 {
	return calc.Sum(calc.Values(uses, func(u *measure.Use) float64 { return u.Total }))
}

func byNode(uses []*measure.Use) map[string]*measure.Use {
	index := make(map[string]*measure.Use, len(uses))
	for _, u := range uses {
		index[u.Node] = u
	}
	return index
}

func nodesOf(uses []*measure.Use) []string { return slices.Sorted(maps.Keys(byNode(uses))) }

// without returns the nodes that have none of the uses.
func without(nodes []string, uses []*measure.Use) []string {
	has := byNode(uses)
	return calc.Filter(nodes, func(node string) bool { return has[node] == nil })
}
