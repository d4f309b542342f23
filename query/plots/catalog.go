package plots

import (
	"context"
	"slices"
	"time"

	"strobe/metric"
	"strobe/quantity"
	"strobe/quantity/topology"
	"strobe/query"
	"strobe/store"
)

// recently is longer than rows take to arrive.
const recently = 10 * time.Second

// Catalog is what a heatmap can be asked for.
type Catalog struct {
	// Quantities has the derived ones first.
	Quantities []quantity.Quantity `json:"quantities"`
	// Groups are the orders that there are, besides "name", "value" and "job".
	Groups []string `json:"groups"`
	// Data runs from about the first tick to the last. It is nil if there are no rows.
	Data *query.Period `json:"data"`
	// Future is some rows that are dated well after Now, as those of a clock that is ahead. It is looked for only for a node.
	Future *query.Period `json:"future,omitempty"`
	// Live means that rows are still arriving.
	Live bool `json:"live"`
	// Now is the server's time, which a browser's clock may differ from.
	Now metric.Time `json:"now"`
}

// CatalogQuery asks for a Catalog.
type CatalogQuery struct {
	Node string `param:"node" help:"Give the period of this node's rows, and whether they are still arriving."`
}

// NewCatalog describes the data.
func NewCatalog(ctx context.Context, s query.Service, q CatalogQuery) (*Catalog, error) {
	d, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	c := &Catalog{Quantities: []quantity.Quantity{}, Groups: []string{}, Now: metric.TimeOf(time.Now())}
	// The first set that has rows tells the period.
	var witnesses []store.Query
	for _, each := range slices.Concat(d.named(), d.columns()) {
		sources := each.OfNodes().In(d.rows).Sources
		if len(sources) == 0 {
			continue
		}
		c.Quantities = append(c.Quantities, each)
		set := sources[0].Set
		if set != metric.HostSet && !slices.ContainsFunc(witnesses, func(rows store.Query) bool { return rows.Set == set }) {
			witnesses = append(witnesses, store.Query{Set: set, Metrics: []string{sources[0].Terms[0].Column}})
		}
	}
	for _, g := range d.groupings() {
		c.Groups = append(c.Groups, g.column)
	}
	if topology.IsStored(d.rows) && !slices.Contains(c.Groups, topology.Order) {
		c.Groups = append(c.Groups, topology.Order)
	}
	for i := 0; i < len(witnesses) && c.Data == nil && err == nil; i++ {
		err = c.findPeriods(ctx, d, witnesses[i], q.Node)
	}
	return c, err
}

func (c *Catalog) findPeriods(ctx context.Context, d dataset, rows store.Query, node string) error {
	if node != "" {
		rows.Nodes = []string{node}
	}
	extent, interval, err := d.extent(ctx, rows, c.Now)
	if extent == nil {
		return err
	}
	c.Data, c.Live = extent, c.Now.Sub(extent.To) < 2*(recently+interval)
	if node != "" {
		rows.From = c.Now.Add(recently)
		c.Future, _, err = d.firstRows(ctx, rows)
	}
	return err
}

// firstRows returns the period and the interval of the first series of a scan, or nil if there is none.
func (d dataset) firstRows(ctx context.Context, rows store.Query) (*query.Period, time.Duration, error) {
	for series, err := range d.rows.Scan(ctx, rows) {
		if err != nil {
			return nil, 0, err
		}
		if series.Len() > 0 {
			return &query.Period{From: series.Times[0], To: series.Times[series.Len()-1]}, series.Interval, nil
		}
	}
	return nil, 0, nil
}

// extent finds the last tick by bisection, as a scan can only run forward.
func (d dataset) extent(ctx context.Context, rows store.Query, now metric.Time) (extent *query.Period, interval time.Duration, err error) {
	extent, interval, err = d.firstRows(ctx, rows)
	if extent == nil {
		return nil, 0, err
	}
	// On a live store the first guess is right, and nothing more exact is needed.
	guess, beyond := now.Add(-recently), now
	for round := 0; extent.To < beyond.Add(-time.Second) && extent.To < now.Add(-recently); round++ {
		rows.From = guess
		found, latest, err := d.firstRows(ctx, query.RowQuery{Query: rows}.UpToPresent(now).Query)
		if err != nil {
			return nil, 0, err
		}
		if found == nil {
			beyond = guess
		} else {
			extent.To, interval = max(found.To, guess), latest
		}
		// Nodes mostly end together, so every other guess is that the last one found is it.
		guess = extent.To + 1
		if round%2 == 1 {
			// The end is more often near the present than near the start, however old the store is.
			const reach = 16
			guess = max((extent.To+beyond)/2, now-reach*(now-beyond))
		}
	}
	return extent, interval, nil
}
