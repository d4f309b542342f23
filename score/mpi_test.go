package score

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"strobe/metric"
)

// ranksWaiting puts two ranks on each node.
func ranksWaiting(shares ...float64) []series {
	var list []series
	for rank, share := range shares {
		node := string(rune('a' + rank/2))
		list = append(list,
			inApp(node, fmt.Sprintf("mpi{op=allreduce,rank=%d}", rank), steady(share-0.02)),
			inApp(node, fmt.Sprintf("mpi{op=send,rank=%d}", rank), steady(0.02)))
	}
	return list
}

func TestMPIImbalance(t *testing.T) {
	two, unbalanced := sceneOn("a", "b"), ranksWaiting(0.6, 0.6, 0.6, 0.05)
	thin, others := slices.Clone(unbalanced), slices.Clone(unbalanced)
	for i := range unbalanced {
		thin[i], others[i].job = thin[i].thinned(), "8"
	}
	runScenes(t, "mpi_imbalance", []scene{
		{name: "a slow rank", rows: unbalanced, job: changed(two, share), nodes: "b", says: "waited for rank 3, on b", evidence: want{"slow_in_mpi_pct": 5, "median_in_mpi_pct": 60}},
		{name: "two ranks", rows: ranksWaiting(0.05, 0.5), job: sceneOn("a"), nodes: "a", says: "rank 0"},
		{name: "all wait alike", rows: ranksWaiting(0.6, 0.6, 0.6, 0.45), job: two},
		{name: "a master that waits for its workers", rows: ranksWaiting(0.95, 0.05, 0.05, 0.05), job: two},
		{name: "thin coverage", rows: thin, job: two, unchecked: true},
		{name: "another job's ranks", rows: others, job: two, unchecked: true},
	})
	report := compute(t, sourceOf(unbalanced...), two, Config{})
	if ranks := report.Findings[0].Ranks; !slices.Equal(ranks, []int{3}) {
		t.Errorf("the slow ranks are %v", ranks)
	}
	expect(t, find(t, report, "mpi"), want{"mean_pct": 46.25, "peak_pct": 60, "sigma_pct": naiveSigma([]float64{60, 60, 60, 5}), "coverage_pct": 100})
}

func TestAnOperationThatIsFirstCalledLate(t *testing.T) {
	late := inApp("a", "mpi{op=bcast,rank=0}", steady(0))
	late.columns["duration_ns"] = slices.Concat(repeat(skip, 50), steady(0.5).counter(1e9)[:51])
	report := compute(t, sourceOf(inApp("a", "mpi{op=barrier,rank=0}", steady(0.1)), late), sceneOn("a"), Config{})
	expect(t, find(t, report, "mpi"), want{"mean_pct": 35, "peak_pct": 60, "coverage_pct": 100, "sigma_pct": null})
}

func TestAppMetrics(t *testing.T) {
	published := func(instance, column string, values []float64) series {
		s := rowsOf("app", instance, columns{column: values})
		s.job = "7"
		return s
	}
	report := compute(t, sourceOf(
		published("residual{rank=0,solver=cg}", "value", steady(-1).gauge()),
		published("residual{_owner=3,rank=1,solver=cg}", "value", steady(-2).during(0, 50, -4).gauge()),
		published("steps", "count", steady(3).counter(1)),
		inApp("a", "halo{rank=2}", steady(0.25)).with("calls", steady(2).counter(1)...),
	), sceneOn("a"), Config{})
	want := []AppMetric{
		{Name: "halo", Kind: "timer", Ranks: 1, Mean: 25, Min: 25, Max: 25, MinRank: new(2), MaxRank: new(2), Calls: new(200.0)},
		{Name: "residual{solver=cg}", Kind: "gauge", Ranks: 2, Mean: -2, Min: -3, Max: -1, MinRank: new(1), MaxRank: new(0), SigmaPct: new(70.71067812), BalanceScore: new(1)},
		{Name: "steps", Kind: "counter", Ranks: 1, Mean: 300, Min: 300, Max: 300},
	}
	if diff := cmp.Diff(want, report.AppMetrics); diff != "" || len(report.Resources) != 2 {
		t.Errorf("with %d resources (-want +got):\n%s", len(report.Resources), diff)
	}

	var many []series
	for i := range mostAppMetrics + 1 {
		many = append(many, published(fmt.Sprint("m", i), "value", []float64{1, 1}))
	}
	report = compute(t, sourceOf(many...), jobOn(0, 1, "a"), Config{})
	if len(report.AppMetrics) != mostAppMetrics || !report.MoreAppMetrics {
		t.Errorf("it lists %d metrics, and more is %t", len(report.AppMetrics), report.MoreAppMetrics)
	}
}

func TestReportOfAnMPIJob(t *testing.T) {
	list := append(ranksWaiting(0.6, 0.6, 0.6, 0.05), own("a", steady(2), steady(40)), own("b", steady(2), steady(40)))
	job := sceneOn("a", "b")
	job.Spans[0], job.Spans[1] = allocated(job.Spans[0], 2, 100), allocated(job.Spans[1], 2, 100)
	golden(t, "mpi.json", jsonOf(t, compute(t, sourceOf(list...), job, Config{}))+"\n")
}

func TestRowsThatNameNoJobAreItsOwnOnlyIfItsUserHadTheNode(t *testing.T) {
	job := sceneOn("a")
	job.User = "u1"
	for _, c := range []struct {
		user string
		job  metric.Job
		want int
	}{{"u1", job, 1}, {"", job, 1}, {"u2", job, 0}, {"u1", changed(job, share), 0}} {
		published := rowsOf("app", "residual", columns{"value": steady(1).gauge()})
		published.user = c.user
		if got := compute(t, sourceOf(published), c.job, Config{}).AppMetrics; len(got) != c.want {
			t.Errorf("of user %q, with the spans %v, it has %v", c.user, c.job.Spans, got)
		}
	}
}
