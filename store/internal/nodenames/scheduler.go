package nodenames

import (
	"fmt"
	"slices"
	"strings"

	"strobe/metric"
)

// Meaning is what a name in the scheduler's records stands for.
type Meaning struct {
	// Node is what the node is called. It is the name itself where no other is known, or there is a Doubt.
	Node string
	// Reports means that Node has rows.
	Reports bool
	// Doubt is set if the name is unclear. It says so to a user, with the remedy. Candidates are the nodes that may be meant.
	Doubt      string
	Candidates []string
}

// OfScheduler returns what the scheduler meant by a name, in a job that ended at a time. The best evidence decides: a rename,
// what the nodes say they are called, the very name, and last the name with or without a domain.
func (n *Names) OfScheduler(name string, at metric.Time) Meaning {
	exact := n.nodes[name]
	if exact != nil && !n.sends(name) && exact.renamed {
		return n.clear(exact)
	}
	if claimants := n.claimantsOf(name, at); len(claimants) > 0 {
		if n.sends(name) && n.claimOf(exact, at) == "" && !slices.Contains(claimants, exact) {
			claimants = append(claimants, exact)
		}
		return n.oneOf(name, n.successor(claimants, at))
	}
	claimsOther := func(candidate *node) bool {
		claim := n.claimOf(candidate, at)
		return claim != "" && !alike(claim, name)
	}
	candidates := slices.DeleteFunc(n.owners(n.longer[name]), claimsOther)
	if n.sends(name) {
		// A rival that was given a name of its own is out of the question.
		rivals := slices.DeleteFunc(candidates, func(rival *node) bool { return rival == exact || !alike(rival.name, name) || n.toldApart(rival, exact) })
		if claimsOther(exact) && len(rivals) > 0 {
			return n.oneOf(name, rivals)
		}
		return n.oneOf(name, append(rivals, exact))
	}
	if len(candidates) > 0 {
		return n.oneOf(name, candidates)
	}
	unlike := func(other string) bool { return !alike(other, name) }
	for _, short := range shortForms(name) {
		candidate := n.nodes[short]
		switch {
		case candidate == nil || claimsOther(candidate):
		case slices.ContainsFunc(n.longer[short], func(other string) bool { return n.nodes[other] == candidate && unlike(other) }):
			// It is known to be in another domain.
		case slices.ContainsFunc(n.longerScheduled[short], unlike):
			return contended(name, candidate.name)
		default:
			return n.clear(candidate)
		}
	}
	return Meaning{Node: name}
}

func (n *Names) clear(meant *node) Meaning {
	return Meaning{Node: meant.name, Reports: slices.ContainsFunc(meant.names, n.sends)}
}

func (n *Names) oneOf(name string, candidates []*node) Meaning {
	if len(candidates) == 1 {
		return n.clear(candidates[0])
	}
	m := Meaning{Node: n.OfRows(name), Reports: n.sends(name)}
	for _, candidate := range candidates {
		m.Candidates = append(m.Candidates, candidate.name)
	}
	slices.Sort(m.Candidates)
	remedy := fmt.Sprintf("say which it is with `strobe node rename %s NODE`", name)
	if m.Reports {
		remedy = "give the other a name that differs with `strobe node rename OLD NEW`"
	}
	if m.Reports && len(n.claimants[name]) > 0 {
		remedy = "and restart its strobed"
	} else {
		remedy = "or " + remedy
	}
	const mostNamed = 4
	list := strings.Join(m.Candidates[:min(len(candidates), mostNamed)], " or ")
	if len(candidates) > mostNamed {
		list += fmt.Sprintf(", or one of %d more", len(candidates)-mostNamed)
	}
	m.Doubt = fmt.Sprintf("it is unclear which node the scheduler's %s is: %s. They are kept apart, so its jobs' nodes and coverage may be wrong; "+
		"give each its own [jobs] slurm_node, %s", name, list, remedy)
	return m
}

// contended returns the meaning of a name that fits a node, as another of the scheduler's names does.
func contended(name, node string) Meaning {
	return Meaning{Node: name, Candidates: []string{node}, Doubt: fmt.Sprintf(
		"it is unclear whether the scheduler's %s is the node %s, as another of its names fits too. They are kept apart, so its jobs' nodes "+
			"and coverage may be wrong; set [jobs] slurm_node on that node, or join the right name with `strobe node rename NAME %[2]s`", name, node)}
}

// claimAt returns the name that a sender claimed at a time, or "".
func (n *Names) claimAt(sender string, at metric.Time) (claim Claim) {
	for i, next := range n.facts.Claims[sender] {
		if i == 0 || next.Since <= at {
			claim = next
		}
	}
	return claim
}

// claimOf returns the latest claim that a node held at a time, under any of its names.
func (n *Names) claimOf(of *node, at metric.Time) string {
	var latest Claim
	for _, name := range of.names {
		if claim := n.claimAt(name, at); claim.Name != "" && claim.Since >= latest.Since {
			latest = claim
		}
	}
	return latest.Name
}

// claimantsOf returns the nodes that claimed a name at a time.
func (n *Names) claimantsOf(name string, at metric.Time) []*node {
	return n.owners(slices.DeleteFunc(slices.Clone(n.claimants[name]), func(sender string) bool { return n.claimAt(sender, at).Name != name }))
}

// successor picks among nodes that have had a name one after another: the last to begin before a time. It
// returns them all if two have had rows at once.
func (n *Names) successor(nodes []*node, at metric.Time) []*node {
	if len(nodes) == 1 {
		return nodes // which saves asking for the inventory
	}
	var before []metric.Period
	var earliest, latest *node
	first, last := metric.MaxTime, metric.Time(-1)
	for _, candidate := range nodes {
		periods := n.possibleRows(candidate)
		if _, found := common(before, periods); found || len(periods) == 0 {
			return nodes
		}
		before = append(before, periods...)
		for _, p := range periods {
			if p.From <= first {
				earliest, first = candidate, p.From
			}
			if p.From <= at && p.From > last {
				latest, last = candidate, p.From
			}
		}
	}
	if latest == nil {
		return []*node{earliest}
	}
	return []*node{latest}
}

// schedulerNames returns the names that the scheduler has used or nodes have claimed, sorted. The caller must not change them.
func (n *Names) schedulerNames() []string { return listOf(n.sortedOfScheduler) }

// claimTimes returns times at which a name has each meaning that claims have given it, the present last.
func (n *Names) claimTimes(name string) (times []metric.Time) {
	for _, sender := range n.claimants[name] {
		for _, claim := range n.facts.Claims[sender][1:] {
			times = append(times, claim.Since-1)
		}
	}
	slices.Sort(times)
	return append(slices.Compact(times), metric.MaxTime)
}

// Doubts returns a message for each name that is unclear now.
func (n *Names) Doubts() (messages []string) {
	for _, r := range n.suspended {
		messages = append(messages, r.suspension())
	}
	for _, name := range n.schedulerNames() {
		if doubt := n.OfScheduler(name, metric.MaxTime).Doubt; doubt != "" {
			messages = append(messages, doubt)
		}
	}
	return messages
}

func (r Rename) suspension() string {
	return fmt.Sprintf("%s was renamed to %s, but both have since had rows at the same time, so they are kept apart; "+
		"take it back with `strobe node rename --undo %[1]s %[2]s`", r.Old, r.New)
}

// JobDoubts returns a function that gives the messages which concern a job. It is nil if no job can have any.
func (n *Names) JobDoubts() func(job *metric.Job) (messages []string) {
	// unclear has the scheduler's names that a node may be meant by.
	unclear, suspended := map[string][]string{}, map[string]string{}
	for _, name := range n.schedulerNames() {
		for _, at := range n.claimTimes(name) {
			if m := n.OfScheduler(name, at); m.Doubt != "" {
				for _, node := range append(m.Candidates, m.Node) {
					unclear[node] = append(unclear[node], name)
				}
			}
		}
	}
	for _, r := range n.suspended {
		suspended[n.OfRows(r.Old)], suspended[n.OfRows(r.New)] = r.suspension(), r.suspension()
	}
	if len(unclear)+len(suspended) == 0 {
		return nil
	}
	return func(job *metric.Job) (messages []string) {
		for _, node := range job.Nodes() {
			messages = append(messages, suspended[node])
			for _, name := range unclear[node] {
				messages = append(messages, n.OfScheduler(name, job.End).Doubt)
			}
		}
		slices.Sort(messages)
		return slices.DeleteFunc(slices.Compact(messages), func(message string) bool { return message == "" })
	}
}

// Spellings returns the nodes, and every other name that a job's record may have for one of them, sorted.
func (n *Names) Spellings(nodes []string) []string {
	var names []string
	for _, node := range nodes {
		for _, name := range n.RowNames(node) {
			names = append(names, name)
			names = append(names, shortForms(name)...)
			names = append(names, n.longerScheduled[name]...)
			for _, claim := range n.facts.Claims[name] {
				names = append(names, claim.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
