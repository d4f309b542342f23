package score

import (
	"context"
	"encoding/json"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/findings"
	"strobe/score/internal/measure"
)

// scorer is the state of one call to Compute.
type scorer struct {
	measure.Results
	cfg    Config
	report *Report
	// linkRates is the sum over each node's fabric ports, where all are known.
	linkRates map[string]float64
}

func newScorer(src Source, job *metric.Job, cfg Config) *scorer {
	s := &scorer{Results: measure.Results{Job: &measure.Job{Source: src, Run: job}}, cfg: cfg}
	s.MinSamples, s.MinCoverage = cfg.LeastData()
	s.SetPart(job)
	return s
}

// readAhead reads in one scan all that scores and findings want of the job's own rows, and in one more of its GPUs.
func (s *scorer) readAhead(ctx context.Context) (err error) {
	own := func(q quantity.Quantity) measure.Probe { return s.Probes(q.OfEachJob())[0] }
	err = s.ReadAhead(ctx, append(measure.Traced(own(quantity.CPU()), own(quantity.Disks())),
		own(quantity.Memory()), own(quantity.OOMKills()), own(quantity.OOMKillsSoFar()), own(quantity.MemoryStall()))...)
	if err != nil {
		return err
	}
	if s.GPUs, err = quantity.JobGPUs(ctx, s.Source, s.Part); err != nil {
		return err
	}
	memory, slowdown := s.Probes(quantity.GPUMemory()), s.Probes(quantity.GPUSlowdown())
	for i, use := range s.Probes(quantity.GPU()) {
		if err := s.ReadAhead(ctx, use, measure.Apart(use.Source), memory[i], slowdown[i]); err != nil {
			return err
		}
	}
	return nil
}

// find adds the findings and the groups of nodes.
func (s *scorer) find(ctx context.Context) (err error) {
	figures := func(d Digest) findings.Figures {
		if d.CoveragePct == nil || *d.CoveragePct < 100*s.MinCoverage {
			return nil
		}
		return d.Figures
	}
	in := findings.Input{Results: &s.Results, Config: s.cfg.Config, Figures: figures(s.report.Digest())}
	in.LustreBandwidth = func(name string) float64 { return float64(s.cfg.LustreBandwidth[name]) }
	in.StoredFigures = func(stored []byte) findings.Figures {
		var d Digest
		if json.Unmarshal(stored, &d) != nil {
			return nil
		}
		return figures(d)
	}
	s.report.Groups = findings.Groups(in)
	s.report.Findings, s.report.Checked, err = findings.Find(ctx, in)
	return err
}

// rateIfMeasured leaves out a resource for which no node has data.
func (s *scorer) rateIfMeasured(def definition, tracks []*measure.Track) []Resource {
	if !slices.ContainsFunc(tracks, (*measure.Track).Measured) {
		return nil
	}
	return []Resource{s.rate(def, tracks)}
}

func capacityLimit(t *measure.Track, _ *metric.Span) float64 { return t.Capacity }
