package score

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"strobe/metric"
	"strobe/quantity"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// fileSystemFamilies returns one for each kind.
func fileSystemFamilies() (families []family) {
	for _, kind := range quantity.Shared() {
		families = append(families, family{
			func(s *scorer, ctx context.Context) ([]Resource, error) { return s.rateFileSystems(ctx, kind) },
			[]quantity.Quantity{kind.BytesOf(quantity.Read), kind.BytesOf(quantity.Write)},
		})
	}
	return families
}

func (s *scorer) rateFileSystems(ctx context.Context, kind quantity.FileSystem) ([]Resource, error) {
	if !s.HasSet(kind.Set()) {
		return nil, nil
	}
	err := s.readAheadClients(ctx, kind)
	if err != nil {
		return nil, err
	}
	var tracks [2]map[string][]*measure.Track
	for _, d := range quantity.Directions() {
		tracks[d], err = s.ReadByInstance(ctx, bytesMoved(kind, d))
		if err != nil {
			return nil, err
		}
	}
	fileSystems := instancesOf(tracks[:]...)
	var ranks float64
	if s.cfg.FairShare == shareByRank && len(fileSystems) > 0 {
		ranks, err = s.countRanks(ctx)
		if err != nil {
			return nil, err
		}
	}
	var resources []Resource
	for _, name := range fileSystems {
		if kind.Automounted && s.cfg.bandwidthOf(kind, name) == 0 && !slices.ContainsFunc(slices.Concat(tracks[0][name], tracks[1][name]), movedBytes) {
			continue
		}
		def := s.fairShare(kind, name, ranks)
		for _, d := range quantity.Directions() {
			def.Quantity = kind.BytesOf(d)
			resources = append(resources, s.rateIfMeasured(def, tracks[d][name])...)
		}
	}
	return resources, nil
}

func movedBytes(t *measure.Track) bool {
	return slices.ContainsFunc(t.Tallies, func(tally measure.Tally) bool { return tally.Total > 0 })
}

func (s *scorer) fairShare(kind quantity.FileSystem, fileSystem string, ranks float64) definition {
	def := definition{instance: fileSystem, limit: measure.Fixed(0)}
	switch whole := s.cfg.bandwidthOf(kind, fileSystem); {
	case whole == 0:
		def.noLimit = fmt.Sprintf("the bandwidth of %q is unknown: add it to %s under [score]", fileSystem, BandwidthKey(kind))
	case s.cfg.FairShare != shareByRank:
		share := whole / float64(s.mostNodesAtOnce())
		def.limit = func(t *measure.Track, _ *metric.Span) float64 {
			if link, known := s.linkRates[t.Node]; known {
				return min(share, link)
			}
			return share
		}
	case ranks == 0:
		def.noLimit = `fair_share is "rank", but the job's number of CPUs is unknown`
	default:
		def.limit = measure.Fixed(whole / ranks)
	}
	return def
}

// countRanks takes the scheduler's word, or else a rank for each allocated CPU.
// It returns 0 if a node's are unknown.
func (s *scorer) countRanks(ctx context.Context) (float64, error) {
	if s.Part.Ranks > 0 {
		return float64(s.Part.Ranks), nil
	}
	allocated := map[string]int{}
	for _, span := range s.Part.Spans {
		allocated[span.Node] = max(allocated[span.Node], span.CPUs)
	}
	var ranks float64
	var unallocated []string
	for _, node := range s.Nodes {
		ranks += float64(allocated[node])
		if allocated[node] == 0 {
			unallocated = append(unallocated, node)
		}
	}
	online, err := s.Capacities(ctx, unallocated, measure.CPUCounts()...)
	if err != nil || len(online) < len(unallocated) {
		return 0, err
	}
	return ranks + calc.Sum(slices.Collect(maps.Values(online))), nil
}

// mostNodesAtOnce is below the number of nodes if the job gave some up before it got others.
func (s *scorer) mostNodesAtOnce() int {
	changes := map[metric.Time]int{}
	for _, spans := range s.Spans {
		changes[spans[0].From]++
		changes[spans[len(spans)-1].To+1]--
	}
	var held, most int
	for _, at := range slices.Sorted(maps.Keys(changes)) {
		held += changes[at]
		most = max(most, held)
	}
	return most
}
