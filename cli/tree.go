package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"strobe/metric"
	"strobe/query"
	"strobe/store"
	"strobe/view"
)

// staleAfter is how old a small tree's state may be. A root writes a larger one less often.
const staleAfter = 15 * time.Second

type treeCommand struct {
	sourceFlags
	formatFlag
	All bool `help:"Give every node a line of the table, however many there are."`
}

func (*treeCommand) Help() string {
	return examples("Lag is the age of a node's latest stored tick. A silent node has gone without a goodbye, or is overdue; "+
		"a silent relay has gone in any way since the root started. "+
		fmt.Sprintf("Beyond %d nodes, those of one relay and state share a line, with their worst lag and clock. ", view.FoldAbove)+
		"`strobe query --set gaps` shows each gap.",
		"strobe tree --data /var/lib/strobe",
		"strobe tree --server https://strobe.example.org:7410 --format json")
}

func (c *treeCommand) Validate() error {
	if c.ClickHouse != "" {
		return errors.New("ClickHouse does not know who is connected where; ask a root, with --data or --server")
	}
	return nil
}

func (c *treeCommand) Run(source query.Service) error {
	ctx := context.Background()
	tree, err := source.Tree(ctx)
	if err != nil {
		return err
	}
	gaps, damage := countGaps(ctx, source)
	rows := view.TreeRows(tree.Members, gaps)
	if err := c.printer().Tree(tree.Root, rows, c.All); err != nil {
		return err
	}
	// An empty tree is written once, so its age says nothing.
	if !tree.Running || time.Since(tree.Time.UTC()) > staleAfter+time.Duration(len(rows))*time.Millisecond && len(rows) > 0 {
		warn("the root is not running; this is how things stood at %s", tree.Time)
		return damage
	}
	for _, warning := range view.TreeWarnings(rows) {
		warn("%s", warning)
	}
	return damage
}

// countGaps returns the counts of what could be read, with any error.
func countGaps(ctx context.Context, source query.Service) (map[string]int, error) {
	gaps := map[string]int{}
	for series, err := range source.Scan(ctx, query.RowQuery{Query: store.Query{Set: metric.GapSet}}) {
		if err != nil {
			return gaps, fmt.Errorf("some gaps may not be counted: %w", err)
		}
		gaps[series.Node] += series.Len()
	}
	return gaps, nil
}
