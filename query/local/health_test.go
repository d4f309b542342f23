package local_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/query"
	"strobe/query/local"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

// wholeCounter counts the runs that are read from the log.
type wholeCounter struct {
	*store.Reader
	whole int
}

func (c *wholeCounter) RunRows(ctx context.Context, q store.JobQuery, columns store.RunColumns) iter.Seq2[*store.RunRow, error] {
	return func(yield func(*store.RunRow, error) bool) {
		for row, err := range c.Reader.RunRows(ctx, q, columns) {
			if err == nil && row.Run != nil {
				c.whole++
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func TestHealthReadsOnlyTheJobsThatCanBlameANode(t *testing.T) {
	const jobs, wideEvery = 400, 10
	h, ctx, nodes := &history{t: t, dir: t.TempDir()}, t.Context(), []string{"n1", "n2", "n3", "n4"}
	end := historyStart.Add(jobs * 20 * time.Minute)
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) {
		for _, node := range nodes {
			batch := &metric.Batch{First: 1, Last: 1}
			batch.AddTable(rowAt(end))
			check(t, w.Append(ctx, metric.Producer{Node: node, Epoch: "1", Started: historyStart}, batch, func(uint64) {}))
		}
		var records []metric.Accounting
		for i := range jobs {
			start := historyStart.Add(time.Duration(i) * 20 * time.Minute)
			a := metric.Accounting{Job: strconv.Itoa(i), State: "COMPLETED", Start: start, End: start.Add(time.Minute), Nodes: nodes[3:]}
			if i%wideEvery == 0 {
				a.Nodes = nodes[:3]
			}
			records = append(records, a)
		}
		check(t, w.AppendAccounting(ctx, records...))
	})
	var scores []metric.Scored
	for run, err := range testenv.Must(store.OpenReader(h.dir)).Runs(ctx, store.JobQuery{}) {
		check(t, err)
		report := &score.Report{Job: score.Summarize(run.Job)}
		if len(run.Nodes()) > 1 {
			report.Pace = &findings.Pace{First: "n1", Slowest: "n2", Nodes: 3}
		} else if run.ID == "1" || run.ID == "2" {
			report.Findings = []findings.Finding{{Kind: "straggler", Nodes: nodes[3:], Causes: []string{"heat"}}}
		}
		scores = append(scores, testenv.Must(storedscore.Encode(&run, report, score.Config{}, end)))
	}
	h.write(store.DefaultConfig(h.dir), func(w *store.Writer) { check(t, w.AppendScored(ctx, scores...)) })
	h.tabulate()

	counter := &wholeCounter{Reader: testenv.Must(store.OpenReader(h.dir))}
	got, gotErr := local.Service{View: counter}.Health(ctx, query.HealthQuery{To: end})
	want, wantErr := local.Service{View: logOnly{counter.Reader}}.Health(ctx, query.HealthQuery{To: end})
	check(t, errors.Join(gotErr, wantErr))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-log +table):\n%s", diff)
	}
	var verdicts []string
	for _, node := range got.Nodes {
		verdicts = append(verdicts, node.Verdict)
	}
	if !slices.Equal(verdicts, []string{query.OK, query.Suspect, query.OK, query.Suspect}) {
		t.Errorf("the verdicts are %q", verdicts)
	}
	if most := 2 * jobs / wideEvery; counter.whole > most {
		t.Errorf("%d runs were read whole, and %d would do", counter.whole, most)
	}
}
