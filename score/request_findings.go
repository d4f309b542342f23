package score

import (
	"context"
	"slices"
	"strings"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/score/findings"
)

// addRequests follows the other findings, which it must not contradict.
func (s *scorer) addRequests(ctx context.Context) error {
	requests, err := s.measureRequests(ctx)
	if err != nil {
		return err
	}
	return s.takeRequests(ctx, requests)
}

// takeRequests gives the report those that have been measured, with their suggestions.
func (s *scorer) takeRequests(ctx context.Context, requests []Request) error {
	heedFindings(requests, s.report.Findings)
	if err := s.advise(ctx, requests, nil); err != nil {
		return err
	}
	s.report.Requests = append([]Request{}, requests...)
	s.report.takeSuggestions(s.Run, &s.cfg)
	return nil
}

// overrequestKinds has the kinds of finding that only repeat a request, by its resource.
var overrequestKinds = map[string]string{RequestMemory: findings.MemoryOverrequest, RequestTime: findings.TimeOverrequest}

func isOverrequest(kind string) bool {
	return kind == findings.MemoryOverrequest || kind == findings.TimeOverrequest
}

// amountMark begins the sentence that names an amount, at the end of another finding's advice.
const amountMark = " The suggested request is "

// takeSuggestions makes the findings say what the requests do, in place of what they said before.
func (r *Report) takeSuggestions(job *metric.Job, cfg *Config) {
	r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), func(f findings.Finding) bool { return isOverrequest(f.Kind) })
	r.Checked = slices.DeleteFunc(slices.Clone(r.Checked), isOverrequest)
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Advice, _, _ = strings.Cut(f.Advice, amountMark)
		if request := requestBehind(f, r.Requests); request != nil {
			f.Advice += amountMark + request.amountText(*request.Suggested) + ": " + *request.Directive
		}
	}
	for i := range r.Requests {
		request := &r.Requests[i]
		kind := overrequestKinds[request.Resource]
		if kind == "" || slices.Contains(cfg.SkipFindings, kind) || request.Requested == nil || request.Basis.Doubt != "" {
			continue
		}
		r.Checked = append(r.Checked, kind)
		if request.isLowered() {
			r.Findings = append(r.Findings, findings.Overrequest(kind, job, findings.Amounts{
				Requested: *request.Requested, Used: *request.Used, Suggested: *request.Suggested,
				Directive: *request.Directive, EarlierRuns: request.Basis.EarlierRuns, SavedNodeHours: request.SavedNodeHours,
			}))
		}
	}
	findings.Sort(r.Findings)
}

// requestBehind returns the request whose suggestion does what a finding advises, if there is one.
func requestBehind(f *findings.Finding, requests []Request) *Request {
	var resource string
	lower := f.Kind == "idle"
	switch {
	case f.Kind == "out_of_memory" || f.Kind == "memory_growth" || f.Kind == "memory_pressure":
		resource = RequestMemory
	case f.Kind == "timeout":
		resource = RequestTime
	case lower && f.Evidence["allocated_cpus"] > 0:
		resource = RequestCPUs
	case lower && f.Evidence["allocated_gpus"] > 0:
		resource = RequestGPUs
	}
	r := findRequest(requests, resource)
	if r == nil || r.Suggested == nil || lower && !r.isLowered() || !lower && *r.Suggested <= orZero(r.Requested) {
		return nil
	}
	return r
}

func (r *Request) amountText(amount float64) string {
	switch r.Resource {
	case RequestMemory:
		return units.FormatAmount(amount, units.Bytes) + " a node"
	case RequestTime:
		return units.FormatSeconds(amount)
	case RequestCPUs:
		return units.FormatAmount(amount, units.CPUs) + " a node"
	}
	return words.Count(int(amount), "GPU") + " a node"
}

// requestsAmong returns the requests as they are with only the earlier runs that a reader may see, or nil if they stand.
func (b Baseline) requestsAmong(ctx context.Context, job *metric.Job, requests []Request) ([]Request, error) {
	if !slices.ContainsFunc(requests, func(r Request) bool { return r.Basis.EarlierRuns > 0 }) {
		return nil, nil
	}
	requests = slices.Clone(requests)
	return requests, newScorer(b.Source, job, b.Config).advise(ctx, requests, b.Visible)
}

// correctRequests is for a Report, and correctRequestKinds for a Digest.
func (b Baseline) correctRequests(ctx context.Context, job *metric.Job, r *Report) error {
	requests, err := b.requestsAmong(ctx, job, r.Requests)
	if requests != nil && err == nil {
		r.Requests = requests
		r.takeSuggestions(job, &b.Config)
	}
	return err
}

func (b Baseline) correctRequestKinds(ctx context.Context, job *metric.Job, d *Digest) error {
	redone := Report{Requests: d.Requests}
	if err := b.correctRequests(ctx, job, &redone); err != nil {
		return err
	}
	d.Requests = redone.Requests
	for _, kind := range redone.Checked {
		found := slices.ContainsFunc(redone.Findings, func(f findings.Finding) bool { return f.Kind == kind })
		if !found {
			d.Findings = slices.DeleteFunc(d.Findings, func(other string) bool { return other == kind })
		} else if !slices.Contains(d.Findings, kind) {
			d.Findings = append(d.Findings, kind)
		}
	}
	return nil
}
