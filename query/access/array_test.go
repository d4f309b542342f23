package access

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strconv"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/query"
	"strobe/query/local"
	"strobe/score"
	"strobe/store"
)

const arrayEpoch metric.Time = 1769904000e6

// ranAs returns the record of a run of 100 s, for a job that was submitted at second 0.
func ranAs(name, id, user, state string, start int, edits ...func(*metric.Accounting)) metric.Accounting {
	from := arrayEpoch + metric.Time(start)*1e6
	a := metric.Accounting{Job: id, User: user, Account: "physics", State: state, Submit: arrayEpoch, Start: from, End: from + 100e6, Nodes: []string{"n1"}}
	if name != id {
		a.Aliases = []string{name}
	}
	for _, edit := range edits {
		edit(&a)
	}
	return a
}

func submittedAt(second int) func(*metric.Accounting) {
	return func(a *metric.Accounting) { a.Submit = arrayEpoch + metric.Time(second)*1e6 }
}

func serviceOf(records ...metric.Accounting) local.Service {
	return local.Service{View: store.ViewOfJobs("test", "", &store.NodeNames{}, store.JobRecords{Accounting: records})}
}

func describeScore(ctx context.Context, s query.Service, reference string) string {
	r, err := s.Score(ctx, reference, score.Part{})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "none"
	case err != nil:
		return err.Error()
	case r.Array == nil:
		return r.Job.Label()
	}
	return fmt.Sprint(r.Job.Label(), " ", r.Array.States)
}

func TestAnIDStandsForTheLatestArrayOrJobThatHadIt(t *testing.T) {
	first := []metric.Accounting{
		ranAs("9_1", "10", "ada", "REQUEUED", 1), ranAs("9_2", "11", "ada", "FAILED", 2), ranAs("9_3", "9", "ada", "COMPLETED", 3),
		ranAs("9_1", "10", "ada", "COMPLETED", 500, submittedAt(400)),
	}
	const later = 90_000
	for name, c := range map[string]struct {
		more            []metric.Accounting
		reference, want string
	}{
		"the array":     {nil, "9", "9 map[COMPLETED:2 FAILED:1]"},
		"its last task": {nil, "9@" + (arrayEpoch + 3e6).String(), "9_3 map[COMPLETED:2 FAILED:1]"},
		"a raw ID":      {nil, "11", "9_2 map[COMPLETED:2 FAILED:1]"},
		"a later job":   {[]metric.Accounting{ranAs("9", "9", "ada", "COMPLETED", later, submittedAt(later))}, "9", "9"},
		"a later array, soon after": {
			[]metric.Accounting{ranAs("9_0", "20", "ada", "TIMEOUT", 1000, submittedAt(999)), ranAs("9_2", "9", "ada", "TIMEOUT", 1200, submittedAt(999))},
			"9", "9 map[TIMEOUT:2]",
		},
		"a task of the earlier array": {[]metric.Accounting{ranAs("9_7", "9", "ada", "TIMEOUT", later, submittedAt(later))}, "9_2", "9_2 map[COMPLETED:2 FAILED:1]"},
		"tasks that never started":    {[]metric.Accounting{ranAs("9_[4-8]", "12", "ada", "CANCELLED", 700)}, "9", "9 map[CANCELLED:5 COMPLETED:2 FAILED:1]"},
		"no last task yet":            {[]metric.Accounting{ranAs("40_7", "41", "ada", "COMPLETED", 0)}, "40", "40 map[COMPLETED:1]"},
		"a heterogeneous job":         {[]metric.Accounting{ranAs("50+0", "50", "ada", "COMPLETED", 0), ranAs("50+1", "51", "ada", "FAILED", 0)}, "50", "50 map[COMPLETED:1 FAILED:1]"},
	} {
		if got := describeScore(t.Context(), serviceOf(append(c.more, first...)...), c.reference); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAnArrayHasOnlyTheTasksThatTheCallerMaySee(t *testing.T) {
	inBiology := func(a *metric.Accounting) { a.Account = "biology" }
	all := serviceOf(
		ranAs("9_1", "10", "ada", "COMPLETED", 1), ranAs("9_2", "11", "ada", "COMPLETED", 2), ranAs("9_3", "9", "ada", "FAILED", 3, inBiology),
		ranAs("9_4", "20", "bo", "TIMEOUT", 9000, submittedAt(8000), inBiology), ranAs("9_5", "9", "bo", "TIMEOUT", 9001, submittedAt(8000), inBiology))
	for _, c := range []struct {
		id          Identity
		whole, task string
	}{
		{Identity{User: "ada", Role: User}, "9 map[COMPLETED:2 FAILED:1]", "9_1 map[COMPLETED:2 FAILED:1]"},
		{Identity{User: "bo", Role: User}, "9 map[TIMEOUT:2]", "none"},
		{Identity{User: "cy", Role: User}, "none", "none"},
		{Identity{User: "cy", Role: Lead, Accounts: []string{"physics"}}, "9 map[COMPLETED:2]", "9_1 map[COMPLETED:2]"},
		{Identity{User: "cy", Role: Staff}, "9 map[TIMEOUT:2]", "9_1 map[COMPLETED:2 FAILED:1]"},
	} {
		s := Restrict(all, c.id)
		for reference, want := range map[string]string{"9": c.whole, "9_1": c.task} {
			if got := describeScore(t.Context(), s, reference); got != want {
				t.Errorf("%+v, %s: got %s, want %s", c.id, reference, got, want)
			}
			for _, forOwner := range []bool{false, true} {
				got := "none"
				if page, err := s.JobPage(t.Context(), reference, query.PageQuery{Width: 10, ForOwner: forOwner}); err == nil {
					got = fmt.Sprint(page.Report.Job.Label(), " ", page.Report.Array.States)
				}
				if got != want {
					t.Errorf("%+v, the page of %s: got %s, want %s", c.id, reference, got, want)
				}
			}
		}
	}
}

// countingView counts the runs that it gives for lists of IDs.
type countingView struct {
	store.View
	given *int
}

func (v countingView) Runs(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
	return func(yield func(store.Run, error) bool) {
		for run, err := range v.View.Runs(ctx, q) {
			if q.IDs != "" {
				*v.given++
			}
			if !yield(run, err) {
				return
			}
		}
	}
}

func TestTheWorkOnAnArrayIsLinearInItsTasks(t *testing.T) {
	const tasks = 40
	var records []metric.Accounting
	for i := range tasks {
		records = append(records, ranAs("9_"+strconv.Itoa(i), strconv.Itoa(9+i), "ada", "FAILED", i))
	}
	s, given := serviceOf(records...), 0
	s.View = countingView{s.View, &given}
	_, err := s.Jobs(t.Context(), query.JobQuery{})
	testenv.Check(t, err)
	if given != 0 {
		t.Errorf("a list read %d siblings", given)
	}
	_, err = s.Score(t.Context(), "9", score.Part{})
	testenv.Check(t, err)
	if given != tasks {
		t.Errorf("the array's score read %d runs, want %d", given, tasks)
	}
}
