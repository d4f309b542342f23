package history

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"strobe/metric"
	"strobe/store"
)

// listed is a store's runs, and how many it has given.
type listed struct {
	runs  []*store.Run
	given int
}

func (l *listed) Runs(_ context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		for _, run := range l.runs {
			if run.End < q.From || run.Start > q.To || run.User != q.Users[0] && run.UID != q.Users[0] || q.Name != "" && run.Name != q.Name {
				continue
			}
			l.given++
			if !yield(*run, nil) {
				return
			}
		}
	}
}

func (l *listed) latest(t *testing.T, c *Cache, q Query, most int) (references []string) {
	for run, err := range c.Latest(t.Context(), l.Runs, q) {
		if err != nil {
			t.Fatal(err)
		}
		references = append(references, run.Reference()+run.Name)
		if len(references) == most {
			break
		}
	}
	return references
}

var epoch = metric.TimeOf(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC))

func TestACacheThatIsToldOfChangesListsWhatTheStoreDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	moment := func() metric.Time { return epoch.Add(time.Duration(random.IntN(300)) * time.Minute) }
	var all listed
	var cache Cache
	for range 1500 {
		id, start := strconv.Itoa(random.IntN(500)), moment()
		run := store.Run{Job: metric.Job{ID: id, User: pick("ada", "ada", "bob", ""), UID: "1", Name: pick("a", "b", ""), Start: start, End: start + 600e6}}
		all.runs = append(slices.DeleteFunc(all.runs, func(old *store.Run) bool { return old.ID == id }), &run)
		slices.SortFunc(all.runs, compareRuns)
		cache.Update(id, []store.Run{run})

		q, most := Query{Owner: pick("ada", "bob", "1"), Name: pick("a", "")}, 1+random.IntN(150)
		q.To = moment()
		q.From = q.To.Add(-2 * time.Hour)
		if got, want := all.latest(t, &cache, q, most), all.latest(t, nil, q, most); !slices.Equal(got, want) {
			t.Fatalf("for %+v it lists\n%v, and the store\n%v", q, got, want)
		}
	}
}

func TestRunsThatFollowEachOtherAreListedAboutOnce(t *testing.T) {
	var all listed
	for i := range 5000 {
		start := epoch.Add(time.Duration(i) * time.Second)
		all.runs = append(all.runs, &store.Run{Job: metric.Job{ID: strconv.Itoa(i), User: "ada", Start: start, End: start + 30e6}})
	}
	var cache Cache
	for _, run := range all.runs {
		all.latest(t, &cache, Query{Owner: "ada", Period: metric.Period{From: run.Start.Add(-Length), To: run.Start}}, 20)
	}
	if all.given > 5200 {
		t.Errorf("the store has listed %d runs", all.given)
	}
}

func TestScoresAreListedBeforeTheyAreStored(t *testing.T) {
	run := store.Run{Job: metric.Job{ID: "1", User: "ada", Name: "a", Start: epoch, End: epoch + 1}}
	all := listed{runs: []*store.Run{new(run)}}
	var cache Cache
	q := Query{Owner: "ada", Period: metric.Period{From: epoch, To: epoch + 5}}
	all.latest(t, &cache, q, 1)
	run.Scored = &metric.Scored{Start: epoch, Basis: "new"}
	cache.SetScored(&run)
	for _, q.Name = range []string{"", "a"} {
		var bases []string
		for run, err := range cache.Latest(t.Context(), all.Runs, q) {
			if err != nil {
				t.Fatal(err)
			}
			bases = append(bases, run.Scored.Basis)
		}
		if !slices.Equal(bases, []string{"new"}) {
			t.Errorf("under the name %q it lists the scores %q", q.Name, bases)
		}
	}
}

func TestSizeCountsTheSpansOfWideRuns(t *testing.T) {
	run := store.Run{Job: metric.Job{ID: "1", User: "ada", Start: epoch, End: epoch + 1, Spans: make([]metric.Span, 500)}}
	all := listed{runs: []*store.Run{&run}}
	var cache Cache
	all.latest(t, &cache, Query{Owner: "ada", Period: metric.Period{From: epoch, To: epoch + 5}}, 1)
	cache.Update("1", []store.Run{run})
	if size := cache.Size(); size != 502 {
		t.Errorf("a list of one run with 500 spans has the size %d", size)
	}
}
