// Package score rates how much of each resource a job used, and how evenly its
// nodes shared the load, and says what its owner could change. docs/users/scores.md
// defines the scores, and docs/users/findings.md lists the findings.
package score

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/findings"
	"strobe/score/internal/measure"
	"strobe/store"
)

// Source is where rows and other jobs come from. A store.View is one.
type Source = measure.Source

// Compute scores a job, which may still be running. It holds the rows of one
// node and day for each CPU that it uses. Missing data is no error: the report
// says what is unknown, and why.
func Compute(ctx context.Context, src Source, job metric.Job, cfg Config) (*Report, error) {
	return ComputePart(ctx, src, job, cfg, Part{})
}

// ComputePart is Compute for a part of a job. If the job has no such part, the
// error says which it has, and matches fs.ErrInvalid.
func ComputePart(ctx context.Context, src Source, job metric.Job, cfg Config, part Part) (*Report, error) {
	return computeReport(ctx, src, job, cfg, part, true)
}

// ComputeFigures is ComputePart without the findings and requests. Those read earlier runs, and change no figure.
func ComputeFigures(ctx context.Context, src Source, job metric.Job, cfg Config, part Part) (*Report, error) {
	return computeReport(ctx, src, job, cfg, part, false)
}

func computeReport(ctx context.Context, src Source, job metric.Job, cfg Config, part Part, withAdvice bool) (*Report, error) {
	if err := cfg.Validate(); err != nil {
		return nil, fmt.Errorf("score configuration: %w", err)
	}
	watch := &energyWatch{Source: src}
	s := newScorer(watch, &job, cfg)
	s.withAdvice = withAdvice
	defer s.Release()
	if err := s.narrow(ctx, part); err != nil {
		return nil, err
	}
	s.report = &Report{Job: Summarize(job), Part: part, DurationSeconds: s.secondsScored(), Lustre: []LustreTotals{}, AppMetrics: []AppMetric{}}
	stages := []func(context.Context) error{
		s.readAhead, s.rateAll, s.addClients, s.addLustreServers, s.addDisks, s.totalEnergy, s.withholdUndated, s.totalWaste,
	}
	if withAdvice {
		stages = append(stages, s.find, s.addRequests)
	}
	for _, stage := range stages {
		if err := stage(ctx); err != nil {
			return nil, fmt.Errorf("scoring job %s: %w", job.ID, err)
		}
	}
	watch.mark(s.report)
	return s.report, nil
}

func (s *scorer) rateAll(ctx context.Context) error {
	for _, f := range families() {
		scored, err := f.score(s, ctx)
		if err == nil {
			scored, err = s.explainReductions(ctx, scored, f)
		}
		if err != nil {
			return err
		}
		s.report.Resources = append(s.report.Resources, scored...)
	}
	s.totalCoverage()
	return nil
}

// family is the resources that are scored together.
type family struct {
	score      func(*scorer, context.Context) ([]Resource, error)
	quantities []quantity.Quantity
}

var families = sync.OnceValue(newFamilies)

func newFamilies() []family {
	type of = []quantity.Quantity
	return slices.Concat([]family{
		{(*scorer).cpu, of{quantity.CPU()}},
		{(*scorer).memory, of{quantity.Memory()}},
		{(*scorer).network, of{quantity.NetworkReceived(), quantity.NetworkSent()}},
		// File systems follow the network, whose link rates bound their limits.
	}, fileSystemFamilies(), []family{
		{(*scorer).memoryBandwidth, of{quantity.MemoryBandwidth()}},
		{(*scorer).power, of{quantity.Power()}},
		{(*scorer).gpu, of{quantity.GPU()}},
		{(*scorer).gpuMemory, of{quantity.GPUMemory()}},
		{(*scorer).mpi, of{timeInMPI()}},
	})
}

// scorer is the state of one call to Compute.
type scorer struct {
	measure.Results
	cfg    Config
	report *Report
	// earlierRows is where earlier runs are measured.
	earlierRows Source
	// linkRates is the sum over each node's fabric ports, where all are known.
	linkRates map[string]float64
	// withAdvice means that the report is to have findings and requests.
	withAdvice bool
	// hasParts means that some spans count as shared because the job had only a part of the node.
	hasParts bool
	// marks says, by node, what the peak of memory rests on.
	marks map[string]markKind
}

func newScorer(src Source, job *metric.Job, cfg Config) *scorer {
	s := &scorer{Results: measure.Results{Job: &measure.Job{Source: src, Run: job}}, cfg: cfg, earlierRows: src}
	s.MinSamples, s.MinCoverage = cfg.LeastData()
	s.SetPart(job)
	return s
}

// readAhead reads in one scan all that scores and findings want of the job's own rows, and in one more of its GPUs.
func (s *scorer) readAhead(ctx context.Context) (err error) {
	if err := s.FindCores(ctx); err != nil {
		return err
	}
	own := func(q quantity.Quantity) measure.Probe { return s.Probes(q.OfEachJob())[0] }
	probes := append(measure.Traced(own(quantity.CPU()), own(quantity.Disks())), own(quantity.Memory()))
	if s.withAdvice {
		probes = append(probes, own(quantity.OOMKills()), own(quantity.OOMKillsSoFar()),
			own(quantity.MemoryStall()), own(quantity.CPUStall()), own(quantity.IOStall()))
	}
	if err := s.ReadAhead(ctx, probes...); err != nil {
		return err
	}
	if err := s.FindAbsences(ctx); err != nil {
		return err
	}
	s.GPUs, err = quantity.JobGPUs(ctx, s.Source, s.Part)
	if err != nil {
		return err
	}
	return s.readGPUsAhead(ctx)
}

// find adds the findings, the conditions and the groups of nodes.
func (s *scorer) find(ctx context.Context) (err error) {
	in := s.findingsInput(s.report.Digest())
	s.report.Groups = findings.Groups(in)
	in.HeldNodeHours, err = s.heldNodeHours(ctx)
	if err != nil {
		return err
	}
	result, err := findings.Find(ctx, in)
	s.report.Findings, s.report.Checked, s.report.Conditions = result.Findings, result.Checked, result.Conditions
	s.report.Pace, s.report.NotJudged = result.Pace, result.Unjudged
	return err
}

// findingsInput takes the digest of the run's own scores.
func (s *scorer) findingsInput(own Digest) findings.Input {
	figures := func(d *Digest) findings.Figures {
		if d.CoveragePct == nil || *d.CoveragePct < 100*s.MinCoverage {
			return nil
		}
		return d.Figures
	}
	return findings.Input{
		Results: &s.Results, Config: s.cfg.Config, Bandwidth: s.cfg.bandwidthOf, Figures: figures(&own),
		LatestRuns: s.latestRuns, ProfileOf: s.profileOf,
		StoredFigures: func(ctx context.Context, run *store.Run) findings.Figures {
			return figures(cacheOf(ctx).storedDigest(run))
		},
	}
}

// rateIfMeasured leaves out a resource for which no node has data.
func (s *scorer) rateIfMeasured(def definition, tracks []*measure.Track) []Resource {
	if !slices.ContainsFunc(tracks, (*measure.Track).Measured) {
		return nil
	}
	return []Resource{s.rate(def, tracks)}
}

func capacityLimit(t *measure.Track, _ *metric.Span) float64 { return t.Capacity }
