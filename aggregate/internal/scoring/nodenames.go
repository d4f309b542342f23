package scoring

import (
	"context"
	"maps"

	"strobe/store"
)

// followNodeNames has all jobs checked when names come to mean other nodes. It also files
// the rows that have arrived under their nodes' names, which are those that jobs have.
func (s *scorer) followNodeNames(ctx context.Context, reader *store.Reader) error {
	names, err := reader.NodeNames(ctx)
	if err != nil {
		return err
	}
	if digest := names.Digest(); digest != s.state.NodeNames {
		s.state.NodeNames, s.state.Position, s.recent, s.changed = digest, 0, nil, true
		s.reviewed = reviewedJobs{}
		s.resetCache()
	}
	for sender, rows := range maps.Clone(s.state.Late) {
		s.state.Late.add(names.OfRows(sender), rows)
	}
	s.arrivals.mu.Lock()
	defer s.arrivals.mu.Unlock()
	for sender, tick := range s.arrivals.latest {
		if node := names.OfRows(sender); node != sender {
			s.arrivals.latest[node] = max(s.arrivals.latest[node], tick)
		}
	}
	return nil
}
