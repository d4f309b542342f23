package findings

import (
	"context"
	"fmt"
	"math"
	"slices"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/metric/gpuset"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
	"strobe/store"
)

// gpuUnderfilled looks at the whole GPUs that did any work. Those that did none are idle's.
func (s *examiner) gpuUnderfilled(ctx context.Context) (verdict, error) {
	var v verdict
	if len(s.nodesWithGPUs()) == 0 {
		return v, nil
	}
	var all []*measure.Use
	for _, probe := range s.Probes(quantity.GPUInUse())[:len(quantity.Makes())] {
		found, err := s.eachGPU(ctx, without(s.nodesWithGPUs(), all), probe)
		if err != nil {
			return v, err
		}
		// A GPU that merely came with the node is not the job's to fill.
		for _, uses := range groupByNode(found) {
			if gpusGiven(s.GPUs[probe.Set], uses) > 0 {
				all = append(all, uses...)
			}
		}
	}
	working := calc.Filter(all, func(u *measure.Use) bool { return busiest(u) >= s.at.of(idleLevel) })
	if len(working) == 0 || !s.MostNodes(len(byNode(all))) {
		return v, nil
	}
	gpus := workingGPUs{uses: working, shareOfNode: map[string]float64{}}
	for _, uses := range groupByNode(all) {
		gpus.shareOfNode[uses[0].Node] = 1 / float64(max(len(uses), uses[0].Span.GPUs))
	}
	if meanShare(working) >= s.at.of(gpuInUse) {
		return s.nearlyEmpty(ctx, gpus)
	}
	return s.waitingForInput(gpus), nil
}

// workingGPUs has the time in use of each, and the share of its node's GPUs that one is.
type workingGPUs struct {
	uses        []*measure.Use
	shareOfNode map[string]float64
}

// costOfUnfilled adds up what some GPUs left unused.
func (s *examiner) costOfUnfilled(gpus workingGPUs, uses []*measure.Use) *float64 {
	return s.costOn(uses, func(u *measure.Use) float64 { return gpus.shareOfNode[u.Node] * (1 - u.Share()) })
}

func (s *examiner) eachGPU(ctx context.Context, nodes []string, probe measure.Probe) ([]*measure.Use, error) {
	tracks, err := s.Read(ctx, nodes, measure.Apart(probe.Source))
	return s.Uses(tracks, measure.Fixed(100)), err
}

// groupByNode takes uses that are sorted by node.
func groupByNode(uses []*measure.Use) (groups [][]*measure.Use) {
	for i, u := range uses {
		if i == 0 || u.Node != uses[i-1].Node {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], u)
	}
	return groups
}

// onSameGPUs returns those of some uses that are of the working GPUs.
func (g workingGPUs) onSameGPUs(uses []*measure.Use) []*measure.Use {
	works := map[[2]string]bool{}
	for _, u := range g.uses {
		works[[2]string{u.Node, u.Instance}] = true
	}
	return calc.Filter(uses, func(u *measure.Use) bool { return works[[2]string{u.Node, u.Instance}] })
}

// countGPUs follows "the job's".
func countGPUs(n int) string {
	if n == 1 {
		return "GPU"
	}
	return words.Count(n, "GPU")
}

func meanShare(uses []*measure.Use) float64 {
	return calc.Mean(calc.Values(uses, (*measure.Use).Share))
}

func (s *examiner) nearlyEmpty(ctx context.Context, gpus workingGPUs) (verdict, error) {
	active, err := s.eachGPU(ctx, nodesOf(gpus.uses), s.Probes(quantity.SMActivity())[0])
	active = gpus.onSameGPUs(active)
	v := verdict{checked: len(active) == len(gpus.uses)}
	// Beside a GPU that is full, the others are waiting for it, and no smaller device would do.
	if err != nil || !v.checked || slices.ContainsFunc(active, func(u *measure.Use) bool { return u.Share() >= s.at.of(gpuFilled) }) {
		return v, err
	}
	inUse, filled := meanShare(gpus.uses), meanShare(active)
	figures := evidence{"gpu_utilization_pct": 100 * inUse, "sm_active_pct": 100 * filled, "underfilled_gpus": float64(len(active))}
	message := fmt.Sprintf("On %s the job's %s had work for %s of the time, but on average only %s of the multiprocessors (SMs) were active.",
		nameUses(active), countGPUs(len(active)), units.FormatShare(inUse), units.FormatShare(filled))
	advice := "Give each GPU more work at a time: larger batches or grids, or several tasks at once under MPS."
	fit, err := s.fitSlice(ctx, gpus, active)
	if fit.peakBytes > 0 {
		figures["gpu_memory_peak_bytes"] = fit.peakBytes
		message += fmt.Sprintf(" It held at most %s on a GPU.", units.FormatAmount(fit.peakBytes, units.Bytes))
	}
	if fit.fits {
		figures["fits_slice"] = 1
		advice = fit.advice(len(active)) + " Otherwise give each GPU more work at a time, as with larger batches."
	}
	v.add(findingOn("gpu", active, figures).costing(s.costOfUnfilled(gpus, active)).saying("%s %s", message, fit.verdict).advising("%s", advice))
	return v, err
}

// sliceFit says whether the work of each GPU would fit a MIG slice.
type sliceFit struct {
	fits      bool
	peakBytes float64
	verdict   string
}

func (sliceFit) advice(gpus int) string {
	advice := "Ask for a slice in place of a whole GPU, if the site offers them, and allow more time for the first run on it."
	if gpus > 1 {
		advice += " Slices cannot exchange data directly, so that suits only tasks that work alone."
	}
	return advice
}

func (s *examiner) fitSlice(ctx context.Context, gpus workingGPUs, active []*measure.Use) (fit sliceFit, err error) {
	nodes := nodesOf(active)
	tracks, err := s.Read(ctx, nodes, measure.Apart(s.Probes(quantity.GPUMemory())[0].Source))
	if err != nil {
		return fit, err
	}
	memory := gpus.onSameGPUs(s.Uses(tracks, func(t *measure.Track, _ *metric.Span) float64 { return t.Capacity }))
	if len(memory) < len(active) || slices.ContainsFunc(memory, func(u *measure.Use) bool { return u.Limit == 0 }) {
		fit.verdict = "Its GPU memory is unknown, and so is whether it would fit a MIG slice."
		return fit, nil
	}
	fullest := calc.Greatest(memory, func(u *measure.Use) float64 { return u.PeakShare })
	fit.peakBytes = slices.Max(calc.Values(memory, func(u *measure.Use) float64 { return u.Peak }))
	if !s.IsWhole() || !s.Run.Running && !ranToEnd(s.Run) {
		fit.verdict = "Only a whole run that completes can show whether it would fit a MIG slice."
		return fit, nil
	}
	traffic, err := s.eachGPU(ctx, nodes, s.Probes(quantity.GPUMemoryActivity())[0])
	if err != nil {
		return fit, err
	}
	model, err := s.gpuModel(ctx, gpus)
	// A job that outgrows a slice's memory is killed, and samples can miss a peak. One that outgrows its SMs is only slower.
	const margin = 1.2
	sms := slices.Max(calc.Values(active, busiest))
	bandwidth := slices.Max(append(calc.Values(gpus.onSameGPUs(traffic), busiest), 0))
	sizes := migSlices(model)
	i := slices.IndexFunc(sizes, func(size migSlice) bool {
		return margin*fullest.PeakShare <= size.memory && sms <= size.sms && bandwidth <= size.bandwidth
	})
	subject := "It"
	if len(active) > 1 {
		subject = "The work of each"
	}
	if s.Run.Running {
		subject += ", so far,"
	}
	fit.fits = i >= 0
	switch {
	case margin*fullest.PeakShare > sizes[len(sizes)-1].memory:
		fit.verdict = "That is too much for a MIG slice of half a GPU."
	case i < 0:
		fit.verdict = "Its busiest stretch needs more than a MIG slice of half a GPU."
	case sizes[i].name != "":
		fit.verdict = fmt.Sprintf("%s would fit the MIG slice %s.", subject, sizes[i].name)
	default:
		fit.verdict = fmt.Sprintf("%s would fit a MIG slice with %s of the SMs and %s, if this model has one.",
			subject, units.FormatShare(sizes[i].sms), units.FormatAmount(margin*fit.peakBytes, units.Bytes))
	}
	return fit, err
}

// gpuModel returns that of the working GPUs, or "" if it is unknown or they differ.
func (s *examiner) gpuModel(ctx context.Context, gpus workingGPUs) (string, error) {
	const column = "model"
	if schema := s.Source.Schema(gpuset.Nvidia); schema == nil || schema.Index(column) < 0 {
		return "", nil
	}
	rows := store.Query{Set: gpuset.Nvidia, Metrics: []string{column}, Nodes: nodesOf(gpus.uses), From: s.Part.Start, To: max(1, s.Part.Start), Margin: quantity.Margin}
	var models []string
	for series, err := range s.Source.Scan(ctx, rows) {
		if err != nil {
			return "", fmt.Errorf("reading set %s: %w", rows.Set, err)
		}
		for row := range series.Len() {
			model := series.Value(row, 0)
			if !model.IsNull() && s.GPUs[gpuset.Nvidia].IsOwn(series.Node, series.Instance) && !slices.Contains(models, model.String()) {
				models = append(models, model.String())
			}
		}
	}
	if len(models) != 1 {
		return "", nil
	}
	return models[0], nil
}

// throughout reports whether a use was within a range in most twentieths of the job.
func throughout(u *measure.Use, least, below float64) bool {
	const most = 0.75
	var within int
	for i := range measure.Slices {
		if level, ok := u.Timeline.Mean(i); ok && level >= least && level < below {
			within++
		}
	}
	return float64(within) >= most*measure.Slices
}

// waitingForInput is for GPUs that keep running out of work. A job that uses them in only one of its phases is not like that.
func (s *examiner) waitingForInput(gpus workingGPUs) verdict {
	cpus, waits := byNode(limited(s.Resource("cpu"))), byNode(s.waitingForDisk())
	v := verdict{checked: s.MostNodes(len(cpus))}
	// A node that reads this many bytes a second throughout is streaming its input, and with this share of its cores busy it has none to spare.
	const streaming, saturated = 10e6, 0.85
	reads := map[string]float64{}
	for _, fs := range s.FileSystems {
		for _, u := range fs.Bytes[quantity.Read] {
			if throughout(u, workingIO, math.Inf(1)) {
				reads[u.Node] += u.Mean()
			}
		}
	}
	starved := calc.Filter(gpus.uses, func(u *measure.Use) bool {
		return cpus[u.Node] != nil && u.Share() < s.at.of(gpuWaiting) && throughout(u, s.at.of(idleLevel), s.at.of(gpuInUse))
	})
	onCPUs := calc.Filter(starved, func(u *measure.Use) bool { return waits[u.Node] == nil && s.busyShare(cpus[u.Node]) >= saturated })
	onIO := calc.Filter(starved, func(u *measure.Use) bool {
		return waits[u.Node] != nil || reads[u.Node] >= streaming && s.busyShare(cpus[u.Node]) < saturated
	})
	waiting := onCPUs
	if len(onIO) > len(onCPUs) {
		waiting = onIO
	}
	// Where only a few GPUs wait, the work is uneven.
	if 2*len(waiting) <= len(gpus.uses) {
		return v
	}
	meanOf := func(figure func(node string) float64) float64 {
		return calc.Mean(calc.Values(nodesOf(waiting), figure))
	}
	busy := meanOf(func(node string) float64 { return s.busyShare(cpus[node]) })
	figures := evidence{"gpu_utilization_pct": 100 * meanShare(waiting), "waiting_gpus": float64(len(waiting)), "busy_cores_pct": 100 * busy}
	advice := "Read ahead while the GPU computes, with more loader workers. Pack small files into large ones, or copy the input to faster storage first."
	var cause string
	switch {
	case len(onIO) <= len(onCPUs):
		figures["cpu_bound"] = 1
		cause = fmt.Sprintf("its CPU cores were %s busy", units.FormatShare(busy))
		advice = "Ask for more CPUs for each GPU and start more loader workers, or prepare the input once beforehand, or move that work to the GPU."
	case !slices.ContainsFunc(waiting, func(u *measure.Use) bool { return waits[u.Node] == nil }):
		share := meanOf(func(node string) float64 { return min(1, waits[node].Mean()) })
		figures["input_wait_pct"] = 100 * share
		cause = fmt.Sprintf("it was waiting for the disk for %s of the time", units.FormatShare(share))
	default:
		rate := meanOf(func(node string) float64 { return reads[node] })
		figures["read_bytes_per_second"] = rate
		cause = fmt.Sprintf("it kept reading, at %s a node", units.FormatAmount(rate, units.BytesPerSecond))
	}
	v.add(findingOn("gpu", waiting, figures).costing(s.costOfUnfilled(gpus, waiting)).
		saying("On %s the job's %s had work for only %s of the time, while %s. It probably waits for its input.",
			nameUses(waiting), countGPUs(len(waiting)), units.FormatShare(meanShare(waiting)), cause).
		advising("%s", advice))
	return v
}

// settleUnderfilled leaves the GPUs' gaps to what explains them better.
func (r reconciler) settleUnderfilled(f *Finding) bool {
	uneven := slices.ContainsFunc(r.alone(imbalance), func(other Finding) bool { return other.Resource == "gpu" })
	switch {
	case r.diedAtOnce() || uneven || r.found(mpiImbalance):
		return false
	case !f.has("waiting_gpus"):
	case r.found(memoryPressure, badPinning), f.has("cpu_bound") && r.found(ioStall, bandwidthBound):
		return false
	case r.found(outOfMemory, memoryGrowth):
		f.Advice = "More loader workers would need more memory, so see to that first. Then prepare the input once beforehand, or read ahead while the GPU computes."
	}
	return true
}
