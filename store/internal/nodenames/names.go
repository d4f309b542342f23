package nodenames

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"

	"strobe/metric"
)

// Names is the rule, applied to some Facts. It is safe for concurrent use. The zero value takes each name for a node.
type Names struct {
	// facts has no Senders. Those come from inventory, since the rule needs only the names of most.
	facts     Facts
	inventory func() Inventory
	// nodes has each name of a sender, and those in onlyRenamed.
	nodes       map[string]*node
	onlyRenamed map[string]bool
	// longer has the names in nodes that begin with a key and a dot, and longerScheduled those of the scheduler's.
	longer, longerScheduled map[string][]string
	// claimants has the senders that have ever claimed a name.
	claimants map[string][]string
	// aliases are the names in nodes that are not what their node is called, sorted.
	aliases []string
	// suspended are the renames that are not applied, since both names have had rows at once.
	suspended []Rename
	contested map[string]metric.Period
	// These are nil in the zero value. Many queries ask for the lists, and share the Names.
	sortedNodes, sortedOfScheduler func() []string
}

// sortNodes returns those that have a sender, retired or not.
func (n *Names) sortNodes(senders []string) []string {
	nodes := slices.Clone(senders)
	for i := 0; i < len(nodes) && len(n.aliases) > 0; i++ {
		nodes[i] = n.OfRows(nodes[i])
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (n *Names) sortOfScheduler() []string {
	names := slices.AppendSeq(make([]string, 0, len(n.facts.Scheduled)), maps.Keys(n.facts.Scheduled))
	for name := range n.claimants {
		if !n.facts.Scheduled[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func listOf(sorted func() []string) []string {
	if sorted == nil {
		return nil
	}
	return sorted()
}

// node is one machine, under all its names.
type node struct {
	name  string
	names []string
	// renamed means that an administrator chose its name.
	renamed bool
}

// Resolve applies the rule. The facts must not be changed afterward.
func Resolve(facts Facts) *Names {
	return ResolveLazily(facts, func() Inventory { return facts.Inventory }, slices.Collect(maps.Keys(facts.Senders)))
}

// ResolveLazily is Resolve with the facts' Senders in an inventory that is asked for only if more than their names is
// needed. Each of those must be in one of the lists, or in several.
func ResolveLazily(facts Facts, inventory func() Inventory, senders ...[]string) *Names {
	facts.Senders = nil
	n := &Names{
		facts: facts, inventory: sync.OnceValue(inventory),
		onlyRenamed: map[string]bool{}, claimants: make(map[string][]string, len(facts.Claims)), contested: map[string]metric.Period{},
	}
	distinct := n.addSenders(senders)
	for _, rename := range facts.Renames {
		if rename.Undone == 0 {
			n.rename(rename)
		}
	}
	n.longer, n.longerScheduled = byShortForm(n.nodes), byShortForm(facts.Scheduled)
	n.joinShortNames()
	for name, owner := range n.nodes {
		if name != owner.name {
			n.aliases = append(n.aliases, name)
		}
	}
	slices.Sort(n.aliases)
	for sender, claims := range facts.Claims {
		for _, claim := range claims {
			n.claimants[claim.Name] = append(n.claimants[claim.Name], sender)
		}
	}
	n.sortedNodes = sync.OnceValue(func() []string { return n.sortNodes(distinct) })
	n.sortedOfScheduler = sync.OnceValue(n.sortOfScheduler)
	return n
}

// addSenders makes a node of each name in some lists, and returns those names.
func (n *Names) addSenders(lists [][]string) (distinct []string) {
	longest := 0
	for _, list := range lists {
		longest = max(longest, len(list))
	}
	n.nodes, distinct = make(map[string]*node, longest), make([]string, 0, longest)
	nodes := make([]node, 0, longest)
	for _, list := range lists {
		for i, name := range list {
			if n.nodes[name] == nil {
				nodes, distinct = append(nodes, node{name: name, names: list[i : i+1 : i+1]}), append(distinct, name)
				n.nodes[name] = &nodes[len(nodes)-1]
			}
		}
	}
	return distinct
}

// addRenamed returns the node of a name in a rename, which may be no sender's.
func (n *Names) addRenamed(name string) *node {
	if n.nodes[name] == nil {
		n.nodes[name], n.onlyRenamed[name] = &node{name: name, names: []string{name}}, true
	}
	return n.nodes[name]
}

// shortForms returns a name without one of its domain's labels, without two, and so on. An IP
// address has none, nor has any name that ends in a number, as no domain does.
func shortForms(name string) (forms []string) {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || dot < len(name)-1 && strings.Trim(name[dot+1:], "0123456789") == "" {
		return nil
	}
	for ; dot > 0; dot = strings.LastIndexByte(name, '.') {
		name = name[:dot]
		forms = append(forms, name)
	}
	return forms
}

// alike reports whether two names are the same, but for what one leaves out of its domain.
func alike(a, b string) bool {
	return a == b || slices.Contains(shortForms(a), b) || slices.Contains(shortForms(b), a)
}

func byShortForm[T any](names map[string]T) map[string][]string {
	longer := map[string][]string{}
	for name := range names {
		for _, form := range shortForms(name) {
			longer[form] = append(longer[form], name)
		}
	}
	return longer
}

func (n *Names) rename(r Rename) {
	from, to := n.addRenamed(r.Old), n.addRenamed(r.New)
	if from == to {
		to.name = r.New
		return
	}
	// Unread periods were read when the rename was made.
	if both, found := common(n.rows(from), n.rows(to)); found {
		n.contest(both, from, to)
		n.suspended = append(n.suspended, r)
		return
	}
	to.renamed = true
	n.join(from, to)
}

// joinShortNames makes one node of a short name and a longer one, unless they may be two.
func (n *Names) joinShortNames() {
	var short []string
	for name := range n.longer {
		if n.nodes[name] != nil {
			short = append(short, name)
		}
	}
	// n1.hpc goes to n1.hpc.example.org first, so that n1 finds one node.
	slices.SortFunc(short, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, name := range short {
		owners := n.owners(n.longer[name])
		if len(owners) != 1 || owners[0] == n.nodes[name] {
			continue
		}
		from, to := n.nodes[name], owners[0]
		if n.toldApart(from, to) {
			continue
		}
		if both, found := common(n.possibleRows(from), n.possibleRows(to)); found {
			n.contest(both, from, to)
			continue
		}
		if from.renamed != to.renamed && from.renamed || from.renamed == to.renamed && n.lastRow(from) > n.lastRow(to) {
			from, to = to, from
		}
		n.join(from, to)
	}
}

// toldApart reports whether an administrator has said that two nodes are two, or the scheduler has a name for each.
func (n *Names) toldApart(a, b *node) bool {
	for _, r := range n.facts.Renames {
		if first, second := n.nodes[r.Old], n.nodes[r.New]; r.Apart && (first == a && second == b || first == b && second == a) {
			return true
		}
	}
	first, second := n.claimOf(a, metric.MaxTime), n.claimOf(b, metric.MaxTime)
	return first != "" && second != "" && !alike(first, second)
}

func (n *Names) join(from, to *node) {
	to.names = append(to.names, from.names...)
	for _, name := range from.names {
		n.nodes[name] = to
	}
}

func (n *Names) contest(both metric.Period, a, b *node) {
	for _, name := range slices.Concat(a.names, b.names) {
		known := cmp.Or(n.contested[name], both)
		n.contested[name] = metric.Period{From: min(known.From, both.From), To: max(known.To, both.To)}
	}
}

// Contested returns the names that were not joined only because their periods overlap, and where they do.
// Periods that are more exact may change that.
func (n *Names) Contested() map[string]metric.Period { return n.contested }

// owners returns the nodes of some names, each once, sorted.
func (n *Names) owners(names []string) (owners []*node) {
	for _, name := range names {
		if owner := n.nodes[name]; owner != nil {
			owners = append(owners, owner)
		}
	}
	slices.SortFunc(owners, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	return slices.Compact(owners)
}

func (n *Names) rows(of *node) (periods []metric.Period) {
	for _, name := range of.names {
		periods = append(periods, n.sender(name).Rows...)
	}
	return periods
}

func (n *Names) possibleRows(of *node) []metric.Period {
	periods := n.rows(of)
	for _, name := range of.names {
		periods = append(periods, n.sender(name).Unread...)
	}
	return periods
}

func (n *Names) lastRow(of *node) (last metric.Time) {
	for _, p := range n.possibleRows(of) {
		last = max(last, p.To)
	}
	return last
}

func (n *Names) sends(name string) bool { return n.nodes[name] != nil && !n.onlyRenamed[name] }

func (n *Names) sender(name string) Sender {
	if n.inventory == nil {
		return Sender{}
	}
	return n.inventory().Senders[name]
}

// Facts returns what the rule was applied to. The caller must not change it.
func (n *Names) Facts() Facts {
	facts := n.facts
	if n.inventory != nil {
		facts.Senders = n.inventory().Senders
	}
	return facts
}

// WithLastTicks returns the same names at a later time, since the rule does not depend on last ticks. If those
// are ever needed, set is called to update those of the known senders in a copy of the inventory.
func (n *Names) WithLastTicks(set func(Inventory)) *Names {
	later := *n
	later.inventory = sync.OnceValue(func() Inventory {
		inventory := n.Facts().Clone()
		set(inventory)
		return inventory
	})
	return &later
}

func (n *Names) lastTick(name string) metric.Time { return n.sender(name).LastTick }

// OfRows returns what the node is called whose rows are stored under a name.
func (n *Names) OfRows(name string) string {
	if owner := n.nodes[name]; owner != nil {
		return owner.name
	}
	return name
}

// Lookup returns what the node is called that a user means by a name, or the name if none is known or it is unclear.
func (n *Names) Lookup(name string) string {
	if owner := n.nodes[name]; owner != nil {
		return owner.name
	}
	return n.OfScheduler(name, metric.MaxTime).Node
}

// LookupAll is Lookup for a list, in its order.
func (n *Names) LookupAll(names []string) (nodes []string) {
	for _, name := range names {
		nodes = append(nodes, n.Lookup(name))
	}
	return nodes
}

// RowNames returns the names under which a node's rows may be stored.
func (n *Names) RowNames(name string) []string {
	if owner := n.nodes[name]; owner != nil {
		return owner.names
	}
	return []string{name}
}

// Aliases returns what Lookup gives for each name that has arrived and is not what its node is called.
func (n *Names) Aliases() map[string]string {
	aliases := map[string]string{}
	for _, name := range slices.Concat(n.aliases, n.schedulerNames()) {
		if node := n.Lookup(name); node != name {
			aliases[name] = node
		}
	}
	return aliases
}

// Retired reports whether a node was retired, and has not reported since.
func (n *Names) Retired(name string) bool {
	isListed := func(name string) bool {
		_, listed := n.facts.Retired[name]
		return listed
	}
	hasReported := func(name string) bool { return n.lastTick(name) != n.facts.Retired[name] }
	return slices.ContainsFunc(n.RowNames(name), isListed) && !slices.ContainsFunc(n.RowNames(name), hasReported)
}

// Counts reports whether a sender stands for a node of the cluster: the node is not retired,
// and has not gone on to report under another name.
func (n *Names) Counts(sender string) bool {
	isLater := func(other string) bool { return other != sender && n.lastTick(other) > n.lastTick(sender) }
	return !n.Retired(sender) && !slices.ContainsFunc(n.RowNames(sender), isLater)
}

// Digest returns a text that changes when some job may have got other nodes or rows. It is empty while each name is its own node.
func (n *Names) Digest() string {
	var lines []string
	for _, name := range n.aliases {
		lines = append(lines, name+" "+n.OfRows(name))
	}
	for _, name := range n.schedulerNames() {
		for _, at := range n.claimTimes(name) {
			if m := n.OfScheduler(name, at); m.Node != name || m.Doubt != "" {
				lines = append(lines, fmt.Sprint(name, at, m.Node, m.Candidates))
			}
		}
	}
	if len(lines)+len(n.facts.Renames) == 0 {
		return ""
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, lines, n.facts.Renames)))
}

// HasLookalikes reports whether two senders' names are the same without their domains.
func (v Inventory) HasLookalikes() bool {
	for short, longer := range byShortForm(v.Senders) {
		if _, sends := v.Senders[short]; sends || len(longer) > 1 {
			return true
		}
	}
	return false
}
