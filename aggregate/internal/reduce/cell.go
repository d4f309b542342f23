package reduce

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"strobe/metric"
)

// cellID identifies one row of the reduced set.
type cellID struct {
	end metric.Time
	// key is the node, the job, the group, or "" for the cluster.
	key      string
	instance string
}

func compareIDs(a, b cellID) int {
	return cmp.Or(cmp.Compare(a.end, b.end), strings.Compare(a.key, b.key), strings.Compare(a.instance, b.instance))
}

// cell is the mergeable state behind one row. The zero cell is empty.
type cell struct {
	layout *layout
	// stats has the layout's metrics that have samples, in its order.
	stats   []stat
	samples uint64
	// job is the job that every row had. Only rules by node use it.
	job string

	// anonymous counts the nodes whose piece was whole. No more of them can
	// come, so their names need not travel.
	anonymous uint64
	// named has the other nodes. Their shares are immutable, and are in the
	// layout's order.
	named map[string][]share
	// namedSize bounds the encoded length of named.
	namedSize int
}

// merge leaves other unchanged, and shares only what is immutable with it.
func (c *cell) merge(p *Plan, other *cell) {
	if c.samples == 0 {
		c.job = other.job
	} else if c.job != other.job {
		c.job = ""
	}
	c.samples += other.samples
	c.anonymous += other.anonymous
	before := c.layout
	c.layout = c.layout.union(other.layout, p.maxColumns())
	c.stats = mergeStats(c.stats, other.stats)
	for node, shares := range other.named {
		c.setShares(node, joinShares(c.named[node], shares))
	}
	if len(c.layout.columns) == p.maxColumns() && before != nil && !before.equal(other.layout.columns) {
		c.dropBeyondLayout()
	}
}

func (c *cell) setShares(node string, shares []share) {
	if c.named == nil {
		c.named = map[string][]share{}
	}
	before, known := c.named[node]
	if !known {
		c.namedSize += textSize(node) + maxIndexBytes
	}
	c.namedSize += (len(shares) - len(before)) * maxShareBytes
	c.named[node] = shares
}

// dropBeyondLayout forgets the metrics that a full layout had no room for.
func (c *cell) dropBeyondLayout() {
	last := c.layout.columns[len(c.layout.columns)-1].name
	c.stats = slices.DeleteFunc(c.stats, func(s stat) bool { return s.name > last })
	for node, shares := range c.named {
		if i := slices.IndexFunc(shares, func(s share) bool { return s.name > last }); i >= 0 {
			c.setShares(node, shares[:i])
		}
	}
}

func (c *cell) clone(p *Plan) *cell {
	copied := new(cell)
	copied.merge(p, c)
	return copied
}

// attribute records that all of c's samples came from one piece of one node.
func (c *cell) attribute(p *Plan, node string, whole bool) {
	if whole && !p.needs.names {
		c.anonymous = 1
		for i := range c.stats {
			s := &c.stats[i]
			s.NodeMeans = s.Sum / float64(s.ticks)
		}
		return
	}
	var shares []share
	if p.needs.shares {
		shares = make([]share, len(c.stats))
		for i, s := range c.stats {
			shares[i] = share{s.name, s.ticks, s.Sum}
		}
	}
	c.setShares(node, shares)
}

func (c *cell) nodesSeen(p *Plan) uint64 {
	if p.By == metric.ByNode {
		return 1
	}
	return c.anonymous + uint64(len(c.named))
}

// nodeMean is one node's mean of one metric over a window.
type nodeMean struct {
	node string
	mean float64
}

// nodeMeans returns the means of the named nodes, sorted by node, for each
// metric of the layout.
func (c *cell) nodeMeans() [][]nodeMean {
	means := make([][]nodeMean, len(c.layout.columns))
	for _, node := range slices.Sorted(maps.Keys(c.named)) {
		at := 0
		for _, s := range c.named[node] {
			at = c.layout.seek(s.name, at)
			means[at] = append(means[at], nodeMean{node, s.sum / float64(s.count)})
		}
	}
	return means
}
