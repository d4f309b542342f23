package jobindex

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"strobe/metric"
)

func ownedIDs(t *testing.T, x *Index, from, to metric.Time, user, name string) (ids []string) {
	for run := range x.Owned(t.Context(), from, to, []string{user}, name) {
		ids = append(ids, run.ID)
	}
	return ids
}

func TestRunsAreFoundByTheirUser(t *testing.T) {
	const day = 86400
	ran := func(id, uid string, from, to float64) metric.Span {
		return span("n"+id, from, to, named(id), func(s *metric.Span) { s.UID = uid })
	}
	listed := func(id, user, name string, from, to float64) metric.Accounting {
		return metric.Accounting{Job: id, User: user, Name: name, State: "COMPLETED", Start: at(from), End: at(to), Nodes: []string{"n" + id}}
	}
	annotation := func(id, user, uid string, second float64) metric.Accounting {
		return metric.Accounting{Job: id, User: user, UID: uid, Start: at(second), End: at(second), Running: true}
	}
	s := appendAll(t, Changes{
		Spans: []metric.Span{ran("1", "1000", 0, 5*day), ran("2", "1001", 10, 5*day), ran("3", "2000", 20, 50*day)},
		Accounting: []metric.Accounting{
			annotation("1", "ada", "1000", 60), annotation("2", "bo", "1001", 60), annotation("3", "ada", "2000", 60),
			listed("4", "ada", "lmp", 3*day, 4*day), listed("5", "bo", "lmp", 3*day, 4*day), listed("6", "ada", "rare", 9*day, 9*day+60),
		},
	})
	x := Open(s.dir, s.sizes, Changes{Accounting: []metric.Accounting{listed("7", "ada", "lmp", 40*day, 41*day)}}, new(Memo), "")
	defer x.Close()
	for _, c := range []struct {
		from, to         float64
		user, name, want string
	}{
		{0, 99 * day, "ada", "", "1 3 4 6 7"},
		{3.5 * day, 3.6 * day, "ada", "", "1 3 4"}, // days after all that gave the name of 1 and 3
		{40.5 * day, 99 * day, "ada", "", "3 7"},
		{0, 99 * day, "1001", "", "2"},
		{0, 99 * day, "ada", "rare", "6"},
		{0, 99 * day, "cy", "", ""},
	} {
		if got := strings.Join(ownedIDs(t, x, at(c.from), at(c.to), c.user, c.name), " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestABusyUsersRunsComeOnceAndInOrder(t *testing.T) {
	var c Changes
	var want []string
	for i := range windowRecords/2 + 100 {
		s := span("n1", float64(i)*40, float64(i)*40+30, named(strconv.Itoa(i)))
		s.UID, want = "1000", append(want, s.Job)
		c.Spans = append(c.Spans, s)
		c.Accounting = append(c.Accounting, metric.Accounting{Job: s.Job, User: "ada", UID: s.UID, Start: s.From, End: s.To})
	}
	x := Open(nil, Sizes{}, c, new(Memo), "")
	if got := ownedIDs(t, x, 0, metric.MaxTime, "ada", ""); !slices.Equal(got, want) {
		t.Errorf("got %d runs, want %d, or their order differs", len(got), len(want))
	}
}

func TestARunIsLookedUpOnce(t *testing.T) {
	var memo Memo
	calls := 0
	for range 2 {
		run, err := memo.Run("7", func() (Run, error) {
			calls++
			return Run{Job: metric.Job{Spans: []metric.Span{{Node: "n1"}}}}, nil
		})
		must(t, err)
		if calls != 1 || run.Spans[0].Node != "n1" {
			t.Errorf("got %+v after %d calls", run, calls)
		}
		run.Spans[0].Node = "changed by the caller"
	}
}
