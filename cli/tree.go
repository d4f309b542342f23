package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"strobe/internal/hostlist"
	"strobe/internal/units"
	"strobe/metric"
	"strobe/query"
	"strobe/score"
	"strobe/store"
	"strobe/view/tabular"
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
		fmt.Sprintf("Beyond %d nodes, those of one relay and state share a line, with their worst lag and clock. ", foldAbove)+
		"`strobe query --set gaps` shows each gap.",
		"strobe tree --data /var/lib/strobe",
		"strobe tree --server https://strobe.example.org:7410 --format json")
}

type treeRow struct {
	query.Member
	Gaps *int `json:"gaps"`
}

func (r treeRow) isNode() bool { return r.Kind == "node" }

func (c *treeCommand) Validate() error {
	if c.ClickHouse != "" {
		return errors.New("ClickHouse does not know who is connected where; ask a root, with --data or --server")
	}
	return nil
}

func (c *treeCommand) Run() error {
	ctx := context.Background()
	source, err := c.open(ctx, score.Config{})
	if err != nil {
		return err
	}
	tree, err := source.Tree(ctx)
	if err != nil {
		return err
	}
	gaps, err := countGaps(ctx, source)
	if err != nil {
		return err
	}
	var rows []treeRow
	for _, member := range tree.Members {
		row := treeRow{Member: member}
		if row.isNode() {
			row.Gaps = new(gaps[member.Name])
		}
		rows = append(rows, row)
	}
	switch {
	case c.Format == tabular.JSON:
		err = printJSONLines(rows)
	case c.Format == tabular.CSV:
		err = printTreeCSV(rows)
	case c.All:
		err = printTree(tree.Root, rows)
	default:
		err = printTree(tree.Root, foldNodes(rows))
	}
	if err != nil {
		return err
	}
	// An empty tree is written once, so its age says nothing.
	if !tree.Running || time.Since(tree.Time.UTC()) > staleAfter+time.Duration(len(rows))*time.Millisecond && len(rows) > 0 {
		warn("the root is not running; this is how things stood at %s", tree.Time)
		return nil
	}
	for _, note := range treeNotes(rows) {
		warn("%s", note)
	}
	return nil
}

// treeNotes names those that need attention, as host lists that pdsh and scontrol take.
func treeNotes(rows []treeRow) (notes []string) {
	for _, trouble := range []struct {
		what string
		has  func(treeRow) bool
	}{
		{"silent relays", func(r treeRow) bool { return !r.isNode() && r.State == "silent" }},
		{"silent nodes", func(r treeRow) bool { return r.isNode() && r.State == "silent" }},
		{"clocks over 1s off", func(r treeRow) bool {
			return r.State == "connected" && r.ClockOffset != nil && math.Abs(*r.ClockOffset) > 1
		}},
		{"nodes with gaps", func(r treeRow) bool { return r.Gaps != nil && *r.Gaps > 0 }},
	} {
		var names []string
		for _, row := range rows {
			if trouble.has(row) {
				names = append(names, row.Name)
			}
		}
		if len(names) > 0 {
			notes = append(notes, fmt.Sprintf("%s (%d): %s", trouble.what, len(names), hostlist.Format(names)))
		}
	}
	return notes
}

func countGaps(ctx context.Context, source query.Service) (map[string]int, error) {
	gaps := map[string]int{}
	for series, err := range source.Scan(ctx, query.RowQuery{Query: store.Query{Set: store.GapSet}}) {
		if err != nil {
			return nil, err
		}
		gaps[series.Node] += series.Len()
	}
	return gaps, nil
}

// textOf formats a value that may be unknown.
func textOf[T any](value *T, format func(T) string) string {
	if value == nil {
		return ""
	}
	return format(*value)
}

func printTree(root string, rows []treeRow) error {
	out := tabular.New(os.Stdout, tabular.Table, "name", "kind", "state", "via", "lag", "clock", "buffered", "gaps")
	err := out.TextRow(root, "root", "", "", "", "", "", "")
	for _, row := range rows {
		via := ""
		if len(row.Via) > 0 {
			via = row.Via[0]
		}
		err = cmp.Or(err, out.TextRow(strings.Repeat("  ", max(1, len(row.Via)))+row.Name, row.Kind, row.State, via,
			textOf(row.Lag, func(s float64) string { return time.Duration(s * 1e9).Round(100 * time.Millisecond).String() }),
			textOf(row.ClockOffset, func(s float64) string { return fmt.Sprintf("%+.3fs", s) }),
			textOf(row.BufferedBytes, func(n int) string { return units.Size(n).String() }),
			textOf(row.Gaps, strconv.Itoa)))
	}
	return cmp.Or(out.Flush(), err)
}

func numberOf[T int | float64](value *T) metric.Value {
	if value == nil {
		return metric.Value{}
	}
	return metric.FloatValue(float64(*value))
}

func printTreeCSV(rows []treeRow) error {
	out := tabular.New(os.Stdout, tabular.CSV,
		"name", "kind", "state", "via", "last_tick", "lag_seconds", "clock_offset_seconds", "buffered_bytes", "gaps")
	for _, row := range rows {
		word := metric.TextValue
		err := out.Row(word(row.Name), word(row.Kind), word(row.State), word(strings.Join(row.Via, " ")),
			word(textOf(row.LastTick, metric.Time.String)), numberOf(row.Lag), numberOf(row.ClockOffset), numberOf(row.BufferedBytes), numberOf(row.Gaps))
		if err != nil {
			return err
		}
	}
	return out.Flush()
}
