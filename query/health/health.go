// Package health gives each node a verdict. Package faults has the rules for its hardware,
// and this one adds silence, clocks and the node's record across jobs.
package health

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"strobe/internal/hostlist"
	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/score/faults"
	"strobe/store"
)

const (
	// errorsCountFor is the default period, and linksKnownFor how long a port is taken to have a cable after it was last up.
	errorsCountFor = 24 * time.Hour
	linksKnownFor  = 7 * 24 * time.Hour
)

// Cluster is what verdicts are drawn from.
type Cluster struct {
	View   store.View
	Limits faults.Limits
	Now    metric.Time
	// Tree is nil unless a root is running, and can be asked.
	Tree *query.Tree
	// TableVersion is that of the run table's figures, which have RecordFigure.
	TableVersion string
	// Score computes the digest of a run that has none stored.
	Score func(context.Context, *store.Run) (*score.Digest, error)
}

// checkup is the answering of one query.
type checkup struct {
	Cluster
	names  *store.NodeNames
	answer *query.Health
	// nodes are those to judge, sorted by bytes, and byName has their entries in the answer.
	nodes  []string
	byName map[string]*query.NodeHealth
	// members are the tree's nodes, if the query is about the present.
	members map[string]query.Member
}

// Judge answers a query. It reads the rows of no node but those asked for.
func (cluster Cluster) Judge(ctx context.Context, q query.HealthQuery) (*query.Health, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	names, err := cluster.View.NodeNames(ctx)
	if err != nil {
		return nil, err
	}
	c := &checkup{Cluster: cluster, names: names, answer: &query.Health{}, members: map[string]query.Member{}}
	if err := c.setPeriod(ctx, &q); err != nil {
		return nil, err
	}
	if err := c.chooseNodes(q.Nodes); err != nil {
		return nil, err
	}
	if err := c.addSilence(ctx); err != nil {
		return nil, err
	}
	if err := c.addFaults(ctx, &q); err != nil {
		return nil, err
	}
	c.addClocks()
	if err := c.addRecords(ctx, cmp.Or(q.From, max(0, c.answer.To.Add(-jobsCountFor)))); err != nil {
		return nil, err
	}
	for i := range c.answer.Nodes {
		conclude(&c.answer.Nodes[i])
	}
	return c.answer, nil
}

func (c *checkup) note(format string, args ...any) {
	c.answer.Notes = append(c.answer.Notes, fmt.Sprintf(format, args...))
}

func (c *checkup) setPeriod(ctx context.Context, q *query.HealthQuery) error {
	to := min(cmp.Or(q.To, c.Now), c.Now)
	if q.To == 0 {
		last, err := c.endOfImports(ctx)
		if err != nil {
			return err
		}
		if last > 0 && last < to {
			to = last
		}
		if c.Now.Sub(to) > silentAfter {
			c.note("this store has only imported rows, so the nodes are judged as of the last, at %s", to)
		}
	}
	// A start on the hour lets all but the end be read from roll-ups.
	from := cmp.Or(q.From, max(0, to.Add(time.Hour-errorsCountFor)).Truncate(time.Hour))
	if from >= to {
		return query.Refuse(fs.ErrInvalid, "the period begins at %s, which is after its end at %s", from, to)
	}
	c.answer.From, c.answer.To = from, to
	if c.Tree != nil && to == c.Now {
		for _, m := range c.Tree.Members {
			if m.Kind == "node" {
				c.members[m.Name] = m
			}
		}
	}
	return nil
}

// chooseNodes leaves out the retired ones, and those that had yet to report.
func (c *checkup) chooseNodes(asked []string) error {
	all := c.names.Reporting()
	c.nodes = all
	var retired []string
	if len(asked) > 0 {
		c.nodes = nil
	}
	for _, node := range slices.Compact(slices.Sorted(slices.Values(c.names.LookupAll(asked)))) {
		switch _, reports := slices.BinarySearch(all, node); {
		case reports:
			c.nodes = append(c.nodes, node)
		case c.names.Retired(node):
			retired = append(retired, node)
		default:
			c.answer.Unknown = append(c.answer.Unknown, node)
		}
	}
	if len(c.answer.Unknown) > 0 && len(c.nodes)+len(retired) == 0 {
		return query.Refuse(fs.ErrNotExist, "no rows have come from %s; `strobe node list` has the names", words.Nodes(c.answer.Unknown))
	}
	if len(retired) > 0 {
		c.note("retired, and so left out: %s", words.Nodes(retired))
	}
	c.nodes = slices.DeleteFunc(slices.Clone(c.nodes), func(node string) bool {
		_, isMember := c.members[node]
		return !isMember && c.answer.To < c.Now && c.names.Bounds(node).From > c.answer.To
	})
	c.answer.Nodes, c.byName = make([]query.NodeHealth, len(c.nodes)), map[string]*query.NodeHealth{}
	for i, node := range slices.SortedFunc(slices.Values(c.nodes), hostlist.Compare) {
		c.answer.Nodes[i] = query.NodeHealth{Node: node, Reasons: []string{}, Evidence: []query.Evidence{}, Checked: []string{}}
		c.byName[node] = &c.answer.Nodes[i]
	}
	return nil
}

func (c *checkup) add(node string, e query.Evidence) {
	c.byName[node].Evidence = append(c.byName[node].Evidence, e)
}

func (c *checkup) isSilent(node string) bool {
	return slices.ContainsFunc(c.byName[node].Evidence, func(e query.Evidence) bool { return e.Verdict == query.Silent })
}

func (c *checkup) markChecked(node, what string) {
	c.byName[node].Checked = append(c.byName[node].Checked, what)
}

func (c *checkup) addFaults(ctx context.Context, q *query.HealthQuery) error {
	names := map[faults.Part]string{faults.Memory: "memory", faults.GPUs: "gpus", faults.Links: "links", faults.CPUs: "cpus", faults.Enclosure: "enclosure"}
	search := faults.Search{
		Limits: c.Limits, Nodes: c.nodes, Period: metric.Period{From: c.answer.From, To: c.answer.To},
		Parts: []faults.Part{faults.Memory, faults.GPUs, faults.Links, faults.CPUs, faults.Enclosure},
	}
	if q.From == 0 {
		search.LinksSince = max(1, search.To.Add(-linksKnownFor))
	}
	found, err := faults.Find(ctx, c.View, search)
	if err != nil {
		return err
	}
	for node, parts := range found.Read {
		for _, part := range parts {
			c.markChecked(node, names[part])
		}
	}
	for _, f := range found.Faults {
		e := query.Evidence{Kind: f.Kind, Verdict: query.Suspect, Message: f.Message, Set: f.Set, Instance: f.Instance, From: f.From, To: f.To}
		switch {
		case f.Over && f.Lasting:
			continue
		case f.Over:
			// A restart may have been a repair, or just the crash that the error caused.
			e.Message += ", and none since it was restarted"
		case f.Lasting && search.To.Sub(f.To) > faults.StaleAfter && !c.isSilent(f.Node):
			// Its sampler was switched off, or the part taken out, so no good reading can clear it.
			e.Message += ", and has not been read since"
		case f.Fatal:
			e.Verdict = query.Faulty
		}
		c.add(f.Node, e)
	}
	return nil
}

// addClocks blames no node where most of them disagree with the root alike.
func (c *checkup) addClocks() {
	const mostSeconds, fewestToOutvote = 1, 3
	var offsets []float64
	isKnown := func(m query.Member) bool { return m.State == query.Connected && m.ClockOffset != nil }
	for _, m := range c.members {
		if isKnown(m) {
			offsets = append(offsets, *m.ClockOffset)
		}
	}
	slices.Sort(offsets)
	var common float64
	if n := len(offsets); n >= fewestToOutvote && offsets[(n-1)*3/4]-offsets[n/4] < mostSeconds && math.Abs(offsets[n/2]) >= mostSeconds {
		common = offsets[n/2]
		c.note("most nodes' clocks are %s from the root's, so check the root's", units.FormatSeconds(math.Abs(common)))
	}
	for _, node := range c.nodes {
		m := c.members[node]
		if !isKnown(m) {
			continue
		}
		c.markChecked(node, "clock")
		if offset := *m.ClockOffset; min(math.Abs(offset), math.Abs(offset-common)) >= mostSeconds {
			message := fmt.Sprintf("its clock is %s away from the root's", units.FormatSeconds(math.Abs(offset)))
			c.add(node, query.Evidence{Kind: "clock", Verdict: query.Suspect, Message: message, From: c.Tree.Time, To: c.Tree.Time})
		}
	}
}

// conclude puts silence before a fault, since what is known of a silent node may no longer be so.
func conclude(n *query.NodeHealth) {
	order := []string{query.Silent, query.Faulty, query.Suspect}
	slices.SortStableFunc(n.Evidence, func(a, b query.Evidence) int {
		return cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict))
	})
	n.Verdict = query.OK
	if len(n.Evidence) > 0 {
		n.Verdict = n.Evidence[0].Verdict
	}
	for _, e := range n.Evidence {
		n.Reasons = append(n.Reasons, e.Message)
	}
}
