package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"strobe/internal/disk"
	"strobe/internal/seq"
	"strobe/metric"
	"strobe/metric/eventset"
	"strobe/metric/redfishset"
	"strobe/metric/selfset"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
	"strobe/store/internal/statefile"
)

// Each of these files has one writer: the archive, the committer, and `strobe node`.
const (
	inventoryName = "state/nodes/inventory.json"
	claimsName    = "state/nodes/claims.json"
	decisionsName = "state/nodes/decisions.json"
)

type (
	// NodeNames says which names are one node. A View's rows and runs are named by it.
	NodeNames = nodenames.Names
	// NodeFacts is what NodeNames follow from.
	NodeFacts = nodenames.Facts
	// ListedNode is a node with its other names.
	ListedNode = nodenames.Listed
)

// ResolveNodeNames is for a View of data that is kept elsewhere.
func ResolveNodeNames(facts NodeFacts) *NodeNames { return nodenames.Resolve(facts) }

// NodeNames returns the names by which the Reader answers. With an error, they lack what a damaged file had.
func (r *Reader) NodeNames(context.Context) (*NodeNames, error) {
	return r.names(), r.nodeFiles.damage
}

// AsStored returns a Reader whose rows and runs have the names that they arrived with.
func (r *Reader) AsStored() *Reader {
	return &Reader{dir: r.dir, manifest: r.manifest, memo: r.memo, live: r.live, jobs: r.jobs, rolled: r.rolled, polled: r.polled, damage: r.damage}
}

func (r *Reader) names() *NodeNames {
	if r.resolveNames == nil {
		return &NodeNames{}
	}
	return r.resolveNames()
}

// nodeFiles is what the files of claims and decisions held at one moment.
type nodeFiles struct {
	claimsText, decisionsText []byte
	claims                    nodenames.Claims
	decisions                 nodenames.Decisions
	damage                    error
}

// refresh reads the files, and reports whether they have changed.
func (f *nodeFiles) refresh(dir disk.Dir) (changed bool) {
	if f.damage != nil {
		f.claimsText, f.decisionsText = nil, nil
	}
	claims, claimsErr := statefile.Reread(dir, claimsName, f.claimsText)
	decisions, decisionsErr := statefile.Reread(dir, decisionsName, f.decisionsText)
	err := errors.Join(claimsErr, decisionsErr)
	if err == nil && f.damage == nil && bytes.Equal(claims, f.claimsText) && bytes.Equal(decisions, f.decisionsText) {
		return false
	}
	*f = nodeFiles{claimsText: claims, decisionsText: decisions}
	f.damage = errors.Join(err, statefile.Parse(dir, claimsName, claims, &f.claims), statefile.Parse(dir, decisionsName, decisions, &f.decisions))
	return true
}

// savedInventory is the inventory of the segments up to Through.
type savedInventory struct {
	Through uint64 `json:"through"`
	// Packed is saved in the place of Senders.
	Packed nodenames.PackedSenders `json:"packed_senders"`
	nodenames.Inventory
}

// archivedInventory is that of the archived segments.
type archivedInventory struct {
	senders   []string
	scheduled map[string]bool
	// whole returns a copy that may be added to.
	whole func() nodenames.Inventory
}

// loadInventory makes do with what is quick to read where the inventory's file is behind, damaged or absent: the nodes'
// positions and the list of imports. It then reads the job log too, if thorough is set or some names look like each other.
func loadInventory(dir disk.Dir, m *manifest, thorough bool) archivedInventory {
	var saved savedInventory
	err := statefile.Load(dir, inventoryName, &saved)
	if saved.Packed == nil {
		saved.Packed = nodenames.PackSenders(saved.Senders)
	}
	senders, namesErr := saved.Packed.Names()
	if err != nil || namesErr != nil {
		saved, senders = savedInventory{}, nil // Verify reports it
	}
	whole := func() nodenames.Inventory {
		inventory := nodenames.Inventory{Scheduled: saved.Scheduled}.Clone()
		if len(senders) > 0 {
			inventory.Senders = saved.Packed.Unpack()
		}
		return inventory
	}
	if saved.Through >= m.Archived {
		return archivedInventory{senders, saved.Scheduled, whole}
	}
	inventory := whole()
	positions, _ := readPositions(dir) // the Writer and Verify report their damage
	for _, p := range positions {
		// Only a node's last few epochs are kept, so its start is unknown.
		inventory.AddUnread(p.Node, 0, p.LastTime)
		inventory.SetLastTick(p.Node, p.LastTime)
	}
	index := jobindex.Open(dir, m.JobFiles, jobindex.Changes{}, new(jobindex.Memo), "")
	defer index.Close()
	index.EachImport(inventory.AddUnread)
	if thorough || inventory.HasLookalikes() {
		index.AddScheduled(inventory.Scheduled)
	}
	return archivedInventory{slices.Collect(maps.Keys(inventory.Senders)), inventory.Scheduled, inventory.Clone}
}

// isOfNodes reports whether a set's rows show that a node was sampling. Aggregators make the others, under their own names or a node's.
func isOfNodes(schema *metric.Schema) bool {
	switch schema.Set {
	case metric.GapSet, metric.TopologySet, eventset.Schema.Set, selfset.Aggregator.Set, selfset.Outputs.Set, redfishset.Schema.Set:
		return false
	}
	return schema.Reduces == metric.Reduction{} && !metric.IsRecorded(schema.Set)
}

// addToInventory takes a segment's names. For those that isExact rejects, it takes whole days, which is much quicker than finding their ticks.
func addToInventory(inventory nodenames.Inventory, segment *journal.Segment, isExact func(name string) bool) {
	addStreams(inventory, segment, isExact)
	setLastTicks(inventory, segment)
	addScheduled(inventory.Scheduled, segment)
}

func addScheduled(names map[string]bool, segment *journal.Segment) {
	for i := range segment.Accounting {
		for _, name := range segment.Accounting[i].Nodes {
			names[name] = true
		}
	}
}

func setLastTicks(inventory nodenames.Inventory, segment *journal.Segment) {
	for node, progress := range segment.Senders {
		inventory.SetLastTick(node, progress.LastTime)
	}
}

func addStreams(inventory nodenames.Inventory, segment *journal.Segment, isExact func(name string) bool) {
	// A node's streams mostly follow each other, and one of a day is enough.
	var node string
	var day journal.Day
	for stream := range segment.Streams {
		switch {
		case stream.Node == node && stream.Day == day || !isOfNodes(stream.Schema):
		case isExact(stream.Node):
			from, to := stream.Bounds()
			inventory.AddRows(stream.Node, from, to)
		default:
			node, day = stream.Node, stream.Day
			inventory.AddRows(node, day.Start(), (day+1).Start()-1)
		}
	}
}

func everyName(string) bool { return true }

// useNodeNames has a new Reader resolve its names when it first needs them, unless those of an earlier one still hold.
func (r *Reader) useNodeNames(files nodeFiles, earlier *latest[*NodeNames]) {
	r.nodeFiles = files
	r.resolveNames = sync.OnceValue(func() *NodeNames {
		names, seen, ok := earlier.get(r.live)
		if ok && !addsNames(names.Facts().Inventory, r.live, seen) {
			earlier.set(names, r.live)
			return withLastTicks(names, r.live)
		}
		names = r.resolveByWholeDays()
		contested := names.Contested()
		if len(contested) == 0 {
			earlier.set(names, r.live)
			return names
		}
		facts := r.nodeFacts(func(name string) bool {
			_, found := contested[name]
			return found
		})
		// Rows that cannot be read leave their names apart, and the queries that need them say why.
		_ = r.readUnread(context.Background(), facts.Inventory, nodenames.Resolve(facts).Contested())
		return nodenames.Resolve(facts)
	})
}

func (r *Reader) resolveByWholeDays() *NodeNames {
	archived := r.memo.inventory()
	facts := NodeFacts{Inventory: nodenames.Inventory{Scheduled: archived.scheduled}.Clone(), Claims: r.nodeFiles.claims, Decisions: r.nodeFiles.decisions}
	senders := [][]string{archived.senders}
	for _, segment := range r.live {
		senders = append(senders, segment.Nodes(isOfNodes))
		addScheduled(facts.Scheduled, segment)
	}
	inventory := func() nodenames.Inventory { return r.nodeFacts(func(string) bool { return false }).Inventory }
	return nodenames.ResolveLazily(facts, inventory, senders...)
}

// addsNames reports whether what segments have gained since some snapshots would change more than the last ticks in
// an inventory of whole days.
func addsNames(inventory nodenames.Inventory, live, seen []*journal.Segment) bool {
	for i, segment := range live {
		for stream := range segment.StreamsSince(seen[i]) {
			if isOfNodes(stream.Schema) && !inventory.HasRows(stream.Node, stream.Day.Start(), (stream.Day+1).Start()-1) {
				return true
			}
		}
		for node := range segment.SendersSince(seen[i]) {
			if _, known := inventory.Senders[node]; !known {
				return true
			}
		}
		for _, a := range segment.Accounting[len(seen[i].Accounting):] {
			if slices.ContainsFunc(a.Nodes, func(name string) bool { return !inventory.Scheduled[name] }) {
				return true
			}
		}
	}
	return false
}

func withLastTicks(names *NodeNames, live []*journal.Segment) *NodeNames {
	return names.WithLastTicks(func(inventory nodenames.Inventory) {
		for _, segment := range live {
			setLastTicks(inventory, segment)
		}
	})
}

func (r *Reader) nodeFacts(isExact func(name string) bool) NodeFacts {
	facts := NodeFacts{Inventory: r.memo.inventory().whole(), Claims: r.nodeFiles.claims, Decisions: r.nodeFiles.decisions}
	for _, segment := range r.live {
		addToInventory(facts.Inventory, segment, isExact)
	}
	return facts
}

// readUnread finds in the rows themselves when some names have any, in those of their periods that the inventory is unsure of.
func (r *Reader) readUnread(ctx context.Context, inventory nodenames.Inventory, periods map[string]metric.Period) error {
	// The metric is none that a set can have, so only the keys are read.
	q := Query{Metrics: []string{"-"}, From: metric.MaxTime}
	for name, wanted := range periods {
		for _, p := range inventory.Senders[name].Unread {
			if from, to := max(p.From, wanted.From), min(p.To, wanted.To); from <= to {
				q.Nodes, q.From, q.To = append(q.Nodes, name), min(q.From, from), max(q.To, to, 1)
			}
		}
	}
	if len(q.Nodes) == 0 {
		return nil
	}
	// Whole days, as the archive takes them: a name's first and last tick of a day make its period.
	q.From, q.To = journal.DayOf(q.From).Start(), (journal.DayOf(q.To)+1).Start()-1
	stored := r.AsStored()
	for _, q.Set = range r.Sets() {
		if !isOfNodes(r.Schema(q.Set)) {
			continue
		}
		var node string
		var first metric.Time
		err := seq.Each(stored.Scan(ctx, q), func(s *metric.Series) error {
			from, to := s.Times[0], s.Times[s.Len()-1]
			if s.RolledUp {
				from, to = s.At(0), s.At(s.Len()-1)
			}
			if s.Node != node || journal.DayOf(from) != journal.DayOf(first) {
				node, first = s.Node, from
			}
			inventory.AddRows(node, min(first, from), max(first, to))
			return nil
		})
		if err != nil {
			return fmt.Errorf("finding when %s had rows: %w", q.Nodes[0], err)
		}
	}
	for _, name := range q.Nodes {
		inventory.MarkRead(name, q.From, q.To)
	}
	return nil
}

// saveInventory adds a segment that is about to be archived.
func (a *archive) saveInventory(ctx context.Context, number uint64, segment *journal.Segment) error {
	if a.nodes.Senders == nil {
		a.nodes = loadInventory(a.dir, a.manifest, true).whole()
	}
	addToInventory(a.nodes, segment, everyName)
	// What is read here, readers need not read again. If it fails, they do.
	hasUnread := false
	for _, sender := range a.nodes.Senders {
		hasUnread = hasUnread || len(sender.Unread) > 0
	}
	if hasUnread {
		contested := nodenames.Resolve(NodeFacts{Inventory: a.nodes}).Contested()
		if len(contested) > 0 {
			if r, err := a.writer.Reader(); err == nil {
				_ = r.readUnread(ctx, a.nodes, contested)
			}
		}
	}
	saved := savedInventory{number, nodenames.PackSenders(a.nodes.Senders), nodenames.Inventory{Scheduled: a.nodes.Scheduled}}
	return cmp.Or(ctx.Err(), statefile.Save(a.dir, inventoryName, saved))
}
