package store

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
)

// jobEvery makes a million jobs a year.
const jobEvery = 30 * time.Second

// StoreOfJobs returns a store of scored jobs, as a root with Slurm would have
// written it. Every tenth leaves one of its four nodes unused.
func StoreOfJobs(b *testing.B, jobs int) string {
	dir := disk.OS(b.TempDir())
	m, _, err := manifestOrNew(dir)
	check(b, err)
	random := rand.New(rand.NewPCG(1, 2))
	figures := func(count int) json.RawMessage {
		text := []byte("{")
		for i := range count {
			text = fmt.Appendf(text, `"the_figure_number_%d_pct":%.5g,`, i, 100*random.Float64())
		}
		text[len(text)-1] = '}'
		return text
	}
	var changes jobindex.Changes
	for i := range jobs {
		start := midnight.Add(time.Duration(i) * jobEvery)
		a := metric.Accounting{
			Job: strconv.Itoa(i), User: "u" + strconv.Itoa(i%300), UID: strconv.Itoa(1000 + i%300), Name: "lmp", State: "COMPLETED", CPUs: 128,
			Start: start, End: start.Add(time.Duration(random.ExpFloat64() * float64(2*time.Hour))),
		}
		first := random.IntN(2000)
		for n := range []int{4, 1, 1, 1, 1, 2, 1, 1, 1, 1}[i%10] {
			a.Nodes = append(a.Nodes, fmt.Sprintf("n%04d", first+n))
			if n < 3 {
				changes.Spans = append(changes.Spans, metric.Span{Job: a.Job, Node: a.Nodes[n], From: a.Start, To: a.End, UID: a.UID, CPUs: 32})
			}
		}
		changes.Accounting = append(changes.Accounting, a)
		changes.Scored = append(changes.Scored, metric.Scored{Job: a.Job, Start: a.Start, End: a.End, At: a.End, Digest: figures(12), Report: figures(60)})
		if len(changes.Scored) == 3000 || i == jobs-1 {
			check(b, jobindex.Append(dir, m.JobFiles, changes))
			changes = jobindex.Changes{}
		}
	}
	check(b, disk.ReplaceJSON(dir, manifestName, m))
	return string(dir)
}

// BenchmarkJobIndex opens the store anew for each question, as a command does.
// The larger store takes 2 GB.
func BenchmarkJobIndex(b *testing.B) {
	for _, jobs := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprintf("jobs=%d", jobs), func(b *testing.B) {
			dir, random := StoreOfJobs(b, jobs), rand.New(rand.NewPCG(3, 4))
			scores := func(every int) func(*testing.B) {
				return func(b *testing.B) {
					for b.Loop() {
						r, err := OpenReader(dir)
						check(b, err)
						run, err := r.Run(context.Background(), strconv.Itoa(random.IntN(jobs/every)*every))
						check(b, err)
						if len(run.Scored.Report) == 0 {
							b.Fatal("no report")
						}
					}
				}
			}
			b.Run("scores", scores(1))
			b.Run("scores_with_unused_node", scores(10))
			list := func(length time.Duration, least int, q JobQuery) func(*testing.B) {
				return func(b *testing.B) {
					for b.Loop() {
						r, err := OpenReader(dir)
						check(b, err)
						q.From = midnight.Add(time.Duration(random.IntN(jobs-int(length/jobEvery))) * jobEvery)
						q.To = q.From.Add(length)
						listed := 0
						for _, err := range r.Runs(context.Background(), q) {
							check(b, err)
							listed++
						}
						if listed < least {
							b.Fatalf("listed %d jobs", listed)
						}
					}
				}
			}
			const day = 24 * time.Hour
			b.Run("list_a_day", list(day, 2880, JobQuery{}))
			b.Run("list_a_month", list(30*day, 30*2880, JobQuery{}))
			b.Run("list_a_users_month", list(30*day, 30*2880/300, JobQuery{Users: []string{"u7"}, Name: "lmp"}))
		})
	}
}
