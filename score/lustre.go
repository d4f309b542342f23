package score

import (
	"context"
	"fmt"

	"strobe/metric"
	"strobe/score/internal/measure"
)

func (s *scorer) lustre(ctx context.Context) ([]Resource, error) {
	directions := [...]string{"read", "write"}
	var tracks [len(directions)]map[string][]*track
	for i, direction := range directions {
		var err error
		tracks[i], err = s.readApart(ctx, measure.Probe{Set: "lustre_client", Kind: metric.Counter, Terms: terms(direction + "_bytes")})
		if err != nil {
			return nil, err
		}
	}
	fileSystems := instancesOf(tracks[:]...)
	var ranks float64
	if s.cfg.FairShare == shareByRank && len(fileSystems) > 0 {
		var err error
		if ranks, err = s.ranks(ctx); err != nil {
			return nil, err
		}
	}
	var resources []Resource
	for _, name := range fileSystems {
		def := s.fairShare(name, ranks)
		for i, direction := range directions {
			def.name = "lustre_" + direction
			resources = append(resources, s.rateIfMeasured(def, tracks[i][name])...)
		}
	}
	return resources, nil
}

func (s *scorer) fairShare(fileSystem string, ranks float64) definition {
	def := definition{instance: fileSystem, unit: unitBytesPerSecond, limit: fixedLimit(0)}
	switch whole := float64(s.cfg.LustreBandwidth[fileSystem]); {
	case whole == 0:
		def.noLimit = fmt.Sprintf("the bandwidth of %q is unknown: add it to lustre_bandwidth under [score]", fileSystem)
	case s.cfg.FairShare != shareByRank:
		share := whole / float64(len(s.nodes))
		def.limit = func(t *track, _ *metric.Span) float64 {
			if link, known := s.linkRates[t.Node]; known {
				return min(share, link)
			}
			return share
		}
	case ranks == 0:
		def.noLimit = `fair_share is "rank", but the job's number of CPUs is unknown`
	default:
		def.limit = fixedLimit(whole / ranks)
	}
	return def
}

// ranks takes a rank for each allocated CPU, or returns 0 if a node's are unknown.
func (s *scorer) ranks(ctx context.Context) (float64, error) {
	allocated := map[string]int{}
	for _, span := range s.job.Spans {
		allocated[span.Node] = max(allocated[span.Node], span.CPUs)
	}
	var ranks float64
	var unallocated []string
	for _, node := range s.nodes {
		ranks += float64(allocated[node])
		if allocated[node] == 0 {
			unallocated = append(unallocated, node)
		}
	}
	online, err := s.capacities(ctx, unallocated, cpuCounts()...)
	if err != nil || len(online) < len(unallocated) {
		return 0, err
	}
	for _, cpus := range online {
		ranks += cpus
	}
	return ranks, nil
}
