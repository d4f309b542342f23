package findings

import (
	"cmp"
	"slices"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/score/internal/calc"
	"strobe/score/internal/measure"
)

// Pace says which node held a job up. In one job that may be the program's doing, so it is
// no finding. A node's health goes by its record over several.
type Pace struct {
	// Slowest is the node that held the job up. It is left out if none stood out.
	Slowest string `json:"slowest_node,omitempty"`
	// First is the node that a job's serial work falls to.
	First string `json:"first_node"`
	// Nodes is how many nodes were compared.
	Nodes int `json:"nodes"`
}

// FewestCompared is the least number of nodes among which one can be the odd one.
const FewestCompared = 3

// nodeShare is a share of the time, or of a limit.
type nodeShare struct {
	node  string
	share float64
}

// pace returns nil if the job's nodes cannot be compared.
func (s *examiner) pace() *Pace {
	if !s.IsWhole() || len(s.Nodes) < FewestCompared {
		return nil
	}
	shares, fromMPI := s.workOutsideMPI(), true
	for _, resource := range []string{"gpu", "cpu"} {
		uses := calc.Filter(comparableUses(s.Resource(resource)), func(u *measure.Use) bool { return !u.Unused && u.Limit > 0 && u.Share() >= s.at.of(idleLevel) })
		if len(shares) >= FewestCompared || !s.MostNodes(len(uses)) {
			continue
		}
		shares, fromMPI = nil, false
		for _, u := range uses {
			shares = append(shares, nodeShare{u.Node, u.Share()})
		}
	}
	if len(shares) < FewestCompared {
		return nil
	}
	slices.SortFunc(shares, func(a, b nodeShare) int { return cmp.Compare(a.share, b.share) })
	// apart tells a gap from noise.
	apart := func(low, high nodeShare) bool { return high.share-low.share >= max(0.03, 0.08*high.share) }
	pace, n := &Pace{First: s.firstNode(), Nodes: len(shares)}, len(shares)
	switch stragglers := s.verdicts[straggler].findings; {
	case len(stragglers) > 0:
		// Step by step, it can be told whether the node was slow or had more to do.
		if len(stragglers[0].Nodes) > 0 {
			pace.Slowest = stragglers[0].Nodes[0]
		}
	case apart(shares[n-2], shares[n-1]):
		pace.Slowest = shares[n-1].node // it works on while the others wait
	case !fromMPI && apart(shares[0], shares[1]) && shares[0].node != slices.MaxFunc(s.Nodes, hostlist.Compare):
		// It stalls while the others spin. But the last node may just have the ranks that were left over.
		pace.Slowest = shares[0].node
	}
	return pace
}

// workOutsideMPI returns the share of time that each node's ranks did not wait.
func (s *examiner) workOutsideMPI() (shares []nodeShare) {
	ranks := map[string][]float64{}
	for _, r := range s.Ranks {
		if r.Seconds > 0 {
			ranks[r.Node] = append(ranks[r.Node], 1-r.Share())
		}
	}
	if !s.MostNodes(len(ranks)) {
		return nil
	}
	for node, work := range ranks {
		shares = append(shares, nodeShare{node, calc.Mean(work)})
	}
	return shares
}

// firstNode is that of rank 0, or of the batch script, or the first by name.
func (s *examiner) firstNode() string {
	if i := slices.IndexFunc(s.Ranks, func(r measure.Rank) bool { return r.Number == 0 }); i >= 0 {
		return s.Ranks[i].Node
	}
	if i := slices.IndexFunc(s.Part.Steps, func(step metric.Step) bool { return step.ID == "batch" && len(step.Nodes) == 1 }); i >= 0 {
		return s.Part.Steps[i].Nodes[0]
	}
	return slices.MinFunc(s.Nodes, hostlist.Compare)
}
