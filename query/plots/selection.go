package plots

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/quantity"
	"strobe/query"
	"strobe/store"
)

// maxJobs is how many jobs a picture of the system goes by, the widest first.
const maxJobs = 50_000

// selection is the nodes that a picture of the system is of.
type selection struct {
	names query.NodeNames
	// listed is nil for all nodes, and for a list with wildcards. Those are applied to what has been read.
	listed []string
	// contains is nil for all nodes.
	contains func(node string) bool
}

// selectNodes takes a nil list for all nodes.
func (d dataset) selectNodes(ctx context.Context, list *hostlist.List) (selection, error) {
	names, err := d.NodeNames(ctx, query.NodeNamesQuery{})
	if err != nil || list == nil {
		return selection{names: names}, err
	}
	listed, err := list.Expand(maxMembers)
	if err != nil {
		return selection{names: names, contains: names.Matching(list.Contains)}, nil //nolint:nilerr // It has wildcards.
	}
	// A list of scattered nodes is slow to search.
	isListed := make(map[string]bool, len(listed))
	for _, name := range listed {
		isListed[name] = true
	}
	return selection{names: names, listed: listed, contains: names.Matching(func(name string) bool { return isListed[name] })}, nil
}

func (s selection) excludes(node string) bool { return s.contains != nil && !s.contains(node) }

func (s selection) filter(nodes []string) []string { return slices.DeleteFunc(nodes, s.excludes) }

// prune removes the tracks of other nodes.
func (s selection) prune(f *field) {
	maps.DeleteFunc(f.tracks, func(member string, _ *track) bool {
		node, _, _ := strings.Cut(member, "/")
		return s.excludes(node)
	})
}

// jobsOn returns the jobs that held one of the nodes, the widest first.
func (d dataset) jobsOn(ctx context.Context, s selection, p query.Period) (query.JobList, error) {
	q := query.JobQuery{JobQuery: store.JobQuery{From: p.From, To: p.To, Nodes: s.listed}, Sort: "nodes", Descending: true, Limit: maxJobs, NoScores: true}
	if s.contains != nil {
		q.Visible = func(job *metric.Job) bool { return slices.ContainsFunc(job.Nodes(), s.contains) }
	}
	return d.Jobs(ctx, q)
}

// findSilent sorts the selected nodes that have no track into those that should have one, and those
// that lack the quantity, as most lack GPUs. A retired node is neither.
func (d dataset) findSilent(ctx context.Context, q quantity.Quantity, f *field, s selection) (silent []string, lacking int, _ error) {
	isPresentOrGone := func(node string) bool { return f.tracks[node] != nil || s.excludes(node) || node == metric.AllNodes }
	absent := slices.DeleteFunc(slices.Clone(s.names.Reporting), isPresentOrGone)
	slices.SortFunc(absent, hostlist.Compare)
	expected, err := d.expectedAmong(ctx, absent, len(f.tracks), s)
	if err != nil {
		return nil, 0, err
	}
	had, err := d.lastHad(ctx, q, slices.DeleteFunc(slices.Clone(absent), func(node string) bool { return expected[node] }), s.names)
	silent = slices.DeleteFunc(append([]string{}, absent...), func(node string) bool { return !expected[node] && !had[node] })
	return silent, len(absent) - len(silent), err
}

// expectedAmong tells which of the absent nodes should have a quantity that a number of others have.
// What most of the described nodes have is expected of them all, even of one that has never sent it.
func (d dataset) expectedAmong(ctx context.Context, absent []string, present int, s selection) (map[string]bool, error) {
	if len(absent) == 0 {
		return map[string]bool{}, nil
	}
	// Every described node has rows, and so is among these.
	if all := s.filter(slices.Concat(s.names.Reporting, s.names.Retired)); 2*present > len(all) {
		isAbsent := func(node string) bool {
			_, found := slices.BinarySearchFunc(absent, node, hostlist.Compare)
			return found
		}
		return d.described(ctx, s, isAbsent, len(absent))
	}
	described, err := d.described(ctx, s, func(node string) bool { return !s.excludes(node) }, 2*present)
	if len(described) == 2*present {
		clear(described)
	}
	return described, err
}

// lastHad returns those of some nodes that had a quantity when they were last heard of.
func (d dataset) lastHad(ctx context.Context, q quantity.Quantity, nodes []string, names query.NodeNames) (map[string]bool, error) {
	const day, lookBack = 24 * time.Hour, 10 * time.Minute
	// The nodes that were last heard of on one day share a scan.
	scans := map[metric.Time]*store.Query{}
	for i := 0; i < len(nodes) && names.Bounds != nil; i++ {
		last := names.Bounds(nodes[i]).To
		date, from := last.Truncate(day), last.Add(-lookBack)
		if last+1 == date.Add(day) {
			from = date // only the day is known
		}
		if scans[date] == nil {
			scans[date] = &store.Query{From: from, Margin: 1, Resolution: time.Hour}
		}
		rows := scans[date]
		rows.Nodes, rows.From, rows.To = append(rows.Nodes, nodes[i]), min(rows.From, from), max(rows.To, last)
	}
	delete(scans, 0) // those that have no rows at all
	had := map[string]bool{}
	for _, rows := range scans {
		reader := quantity.Reader{Data: d.rows, Rows: *rows, Emit: func(_ *quantity.Source, stretch *quantity.Stretch) bool {
			had[stretch.Node] = true
			return true
		}}
		if err := reader.Read(ctx, q.OfNodes().In(d.rows)); err != nil {
			return nil, err
		}
	}
	return had, nil
}
