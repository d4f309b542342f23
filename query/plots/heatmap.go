package plots

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"slices"

	"strobe/internal/hostlist"
	"strobe/internal/parallel"
	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/topology"
	"strobe/query"
)

// maxOutlines is how many jobs a heatmap outlines, the widest first.
const maxOutlines = 1500

// HeatmapQuery asks for a heatmap.
type HeatmapQuery struct {
	Metric   string `param:"metric" required:"" example:"cpu" help:"A metric of the catalog."`
	Instance string `param:"instance" help:"One device, port or file system. Without it, a node's are combined."`
	query.Period
	Width  int            `param:"width" default:"1000" min:"1" max:"4096" help:"The most columns wanted, give or take one."`
	Height int            `param:"height" default:"1000" min:"2" max:"4096" help:"The most rows wanted."`
	Nodes  *hostlist.List `param:"nodes" help:"A host list."`
	Order  string         `param:"order" default:"name" help:"name, value, job, or a group of the catalog."`
	Show   string         `param:"show" default:"outliers" enum:"outliers,max,min,mean" help:"What a cell keeps of its ticks and nodes. outliers is max, but for a straggler among nodes with no spike."`
	Skip   int            `param:"skip" min:"0" help:"How many of the ordered nodes to leave out."`
	Limit  int            `param:"limit" min:"0" help:"How many to show after those; all if unset."`
	Load   bool           `param:"load" help:"Also divide the total among the jobs, unless the metric is one that is averaged."`
	// Label gives a node's group, where the store does not have the order.
	Label func(node string) string
}

// Heatmap is nodes down and time across.
type Heatmap struct {
	Quantity quantity.Quantity `json:"quantity"`
	Grid     query.Grid        `json:"grid"`
	Picture  query.Picture     `json:"picture"`
	// Instances are the first few that went into it.
	Instances []string `json:"instances"`
	// Nodes counts all that were selected, before skip and limit.
	Nodes int `json:"nodes"`
	// Silent are those of them that have no value in the period.
	Silent []string `json:"silent"`
	// Lacking counts the nodes that are left out, since they do not have the metric.
	Lacking int `json:"lacking"`
	// Total is the sum of their means in each column, or the mean for an intensive
	// quantity. Reporting is how many of them it was made from.
	Total     []query.Number `json:"total"`
	Reporting []int          `json:"reporting"`
	// Capacity is that of the nodes that were reporting, in each column.
	Capacity []query.Number `json:"capacity"`
	// NodeCapacity is the median of those that are known.
	NodeCapacity *float64 `json:"node_capacity"`
	// Summary is of Total, so its extremes are those of whole columns.
	Summary query.Statistics `json:"summary"`
	Load    *Load            `json:"load,omitempty"`
	Groups  []Group          `json:"groups"`
	// Jobs outlines those that ran on the nodes in the period, but for the JobsOmitted narrowest.
	Jobs        []Outline    `json:"jobs"`
	JobsOmitted int          `json:"jobs_omitted"`
	Damage      query.Damage `json:"damage,omitempty"`
}

// Stretch is the members from First up to, but not including, End.
type Stretch struct {
	First int `json:"first"`
	End   int `json:"end"`
}

// Group is the members that have something in common. Those that lack it have no name.
type Group struct {
	Name string `json:"name"`
	Stretch
}

// Outline is where a job lies in a heatmap.
type Outline struct {
	Run
	Stretches []Stretch `json:"stretches"`
}

// Run names a run of a job.
type Run struct {
	Reference string `json:"reference"`
	ID        string `json:"id"`
	// Label is the name that users know, such as 9_13.
	Label string      `json:"label"`
	User  *string     `json:"user"`
	Name  *string     `json:"name"`
	Nodes int         `json:"nodes"`
	Start metric.Time `json:"start"`
	// End is nil while it is running.
	End *metric.Time `json:"end"`
}

func runOf(job *query.ListedJob) Run {
	return Run{job.Reference(), job.ID, job.Label(), job.User, job.Name, len(job.Nodes), job.Start, job.End}
}

// NewHeatmap draws one.
func NewHeatmap(ctx context.Context, s query.Service, q HeatmapQuery) (*Heatmap, error) {
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	wanted, err := d.quantity(q.Metric)
	if err != nil {
		return nil, err
	}
	labels, err := d.labelsFor(ctx, q)
	if err != nil {
		return nil, err
	}
	selected, err := d.selectNodes(ctx, q.Nodes)
	if err != nil {
		return nil, err
	}
	h := &Heatmap{Quantity: wanted}
	var f *field
	var jobs query.JobList
	err = parallel.Run(ctx, atOnce, func(ctx context.Context) (err error) {
		f, err = h.read(ctx, d, selected, q)
		return err
	}, func(ctx context.Context) (err error) {
		jobs, err = d.jobsOn(ctx, selected, q.Period)
		return err
	})
	if err != nil {
		return nil, err
	}
	switch {
	case !q.Load || wanted.Intensive:
	case isOfServers(wanted):
		h.Load, err = NewLoad(ctx, s, LoadQuery{Metric: q.Metric, Instance: q.Instance, Nodes: q.Nodes, Period: q.Period})
		if err != nil {
			return nil, err
		}
	default:
		h.Load = loadOfNodes(wanted, f, jobs)
	}
	if q.Order == "job" {
		labels = latestJobs(jobs.Jobs)
	} else if q.Label != nil {
		labels = map[string]string{}
		for node := range f.tracks {
			labels[node] = q.Label(node)
		}
	}

	nodes := f.ordered(q.Order, labels)
	h.Grid, h.Instances, h.Nodes, h.Damage = f.Grid, append([]string{}, f.instances...), len(nodes), jobs.Damage
	h.Total, h.Reporting = f.total(nodes, wanted.Intensive)
	h.Capacity, h.NodeCapacity = f.capacity(), f.medianCapacity()
	h.Summary = summarize(trackOf(h.Total, f.measured()))
	nodes = nodes[min(q.Skip, len(nodes)):]
	if q.Limit > 0 {
		nodes = nodes[:min(q.Limit, len(nodes))]
	}
	h.Picture, h.Groups = f.picture(nodes, q.Show, q.Height), groupsOf(nodes, labels)
	h.Jobs = outlines(nodes, jobs.Jobs[:min(len(jobs.Jobs), maxOutlines)])
	h.JobsOmitted = max(0, jobs.Total-maxOutlines)
	return h, nil
}

func (d dataset) labelsFor(ctx context.Context, q HeatmapQuery) (map[string]string, error) {
	if q.Label != nil || slices.Contains(plainOrders(), q.Order) {
		return nil, nil
	}
	if q.Order == topology.Order && topology.IsStored(d.rows) {
		return d.leaves(ctx, q.To)
	}
	for _, g := range d.groupings() {
		if g.column == q.Order {
			return d.labels(ctx, g)
		}
	}
	return nil, query.Refuse(fs.ErrNotExist, "nodes cannot be ordered by %.80q: neither [http.groups] nor the set %s has it", q.Order, metric.LocationSet)
}

// read gives a track to every node that should have one, so that one that has been silent throughout is seen to be missing.
func (h *Heatmap) read(ctx context.Context, d dataset, selected selection, q HeatmapQuery) (*field, error) {
	known := selected.filter(slices.Clone(selected.names.Reporting))
	r := reading{Period: q.Period, columns: q.Width, nodes: selected.listed, known: known, cuts: cutsOf(known)}
	r.extremes, r.noLows, r.orMeans = q.Show != "mean", q.Show != "min", q.Show != "min" && q.Show != "max"
	r.capacity = !h.Quantity.Intensive
	wanted := narrow(h.Quantity, q.Instance)
	f, err := d.read(ctx, wanted, r)
	if err != nil {
		return nil, err
	}
	selected.prune(f)
	h.Silent, h.Lacking, err = d.findSilent(ctx, wanted, f, selected)
	if err != nil {
		return nil, err
	}
	blank := f.newTrack()
	for _, node := range h.Silent {
		f.tracks[node] = blank
	}
	return f, nil
}

func latestJobs(jobs []query.ListedJob) map[string]string {
	labels := map[string]string{}
	for _, job := range slices.SortedFunc(slices.Values(jobs), func(a, b query.ListedJob) int { return cmp.Compare(a.Start, b.Start) }) {
		for _, node := range job.Nodes {
			labels[node] = job.Label()
		}
	}
	return labels
}

func (f *field) ordered(order string, labels map[string]string) []string {
	nodes := f.members()
	if order == "value" {
		means := make(map[string]query.Number, len(nodes))
		for node, t := range f.tracks {
			means[node] = average(t.mean)
		}
		slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(means[b], means[a]) })
	} else if labels != nil {
		slices.SortStableFunc(nodes, func(a, b string) int {
			if x, y := labels[a], labels[b]; x != "" && y != "" {
				return hostlist.Compare(x, y)
			}
			return cmp.Compare(labels[b], labels[a])
		})
	}
	return append([]string{}, nodes...)
}

func (f *field) total(nodes []string, intensive bool) (total []query.Number, reporting []int) {
	sums, reporting := make([]float64, f.Columns), make([]int, f.Columns)
	for _, node := range nodes {
		for column, value := range f.tracks[node].mean {
			if value.Known() {
				sums[column] += float64(value)
				reporting[column]++
			}
		}
	}
	total = unknowns(f.Columns)
	for column, count := range reporting {
		if count > 0 && intensive {
			total[column] = query.Number(sums[column] / float64(count))
		} else if count > 0 {
			total[column] = query.Number(sums[column])
		}
	}
	return total, reporting
}

// capacity is unknown in a column if that of any node with a value is.
func (f *field) capacity() []query.Number {
	sums := make([]float64, f.Columns)
	for _, t := range f.tracks {
		capacity := cmp.Or(t.capacity, math.NaN())
		for column, value := range t.mean {
			if value.Known() {
				sums[column] += capacity
			}
		}
	}
	capacities := unknowns(f.Columns)
	for column, sum := range sums {
		if sum > 0 {
			capacities[column] = query.Number(sum)
		}
	}
	return capacities
}

func (f *field) medianCapacity() *float64 {
	var known []float64
	for _, t := range f.tracks {
		if t.capacity > 0 {
			known = append(known, t.capacity)
		}
	}
	if len(known) == 0 {
		return nil
	}
	slices.Sort(known)
	return &known[len(known)/2]
}

func (f *field) picture(nodes []string, show string, height int) query.Picture {
	values, choose := func(t *track) []query.Number { return t.high }, cell.spikeOrStraggler
	switch show {
	case "min":
		values, choose = func(t *track) []query.Number { return t.low }, cell.lowest
	case "max":
		choose = cell.highest
	case "mean":
		values = func(t *track) []query.Number { return t.mean }
	}
	lines := make([][]query.Number, len(nodes))
	for i, node := range nodes {
		lines[i] = values(f.tracks[node])
	}
	return newPicture(nodes, lines, height, choose)
}

func groupsOf(nodes []string, labels map[string]string) []Group {
	groups := []Group{}
	for i := 0; i < len(nodes) && labels != nil; i++ {
		if n := len(groups); n == 0 || groups[n-1].Name != labels[nodes[i]] {
			groups = append(groups, Group{Name: labels[nodes[i]], Stretch: Stretch{First: i}})
		}
		groups[len(groups)-1].End = i + 1
	}
	return groups
}

func outlines(nodes []string, jobs []query.ListedJob) []Outline {
	places := make(map[string]int, len(nodes))
	for i, node := range nodes {
		places[node] = i
	}
	found := []Outline{}
	for i := range jobs {
		var held []int
		for _, node := range jobs[i].Nodes {
			if place, ok := places[node]; ok {
				held = append(held, place)
			}
		}
		slices.Sort(held)
		var stretches []Stretch
		for _, place := range held {
			if n := len(stretches); n == 0 || stretches[n-1].End != place {
				stretches = append(stretches, Stretch{First: place})
			}
			stretches[len(stretches)-1].End = place + 1
		}
		if len(held) > 0 {
			found = append(found, Outline{runOf(&jobs[i]), stretches})
		}
	}
	return found
}
