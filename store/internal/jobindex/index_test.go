package jobindex

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
	"strobe/metric"
)

type tester interface {
	testenv.TB
	Fatal(args ...any)
	Cleanup(func())
}

var must = testenv.Check

type stored struct {
	dir   disk.Dir
	sizes Sizes
}

func appendAll(t tester, changes ...Changes) stored {
	s := stored{disktest.New(), Sizes{}}
	for _, c := range changes {
		must(t, Append(s.dir, s.sizes, c))
	}
	return s
}

func openIndex(t tester, s stored) *Index {
	x := Open(s.dir, s.sizes, Changes{}, new(Memo), "")
	t.Cleanup(x.Close)
	return x
}

func ids(x *Index) (ids []string) {
	for run := range x.During(context.Background(), 0, metric.MaxTime, nil) {
		ids = append(ids, run.ID)
	}
	return ids
}

// numbered returns scored jobs that start an hour apart.
func numbered(first, count int) (c Changes) {
	for i := first; i < first+count; i++ {
		s := span("n1", float64(i)*3600, float64(i)*3600+600, named(strconv.Itoa(i)))
		c.Spans = append(c.Spans, s)
		c.Scored = append(c.Scored, metric.Scored{Job: s.Job, Start: s.From, End: s.To, Digest: []byte("{}"), Report: fmt.Appendf(nil, "[%d]", i)})
	}
	return c
}

func wantIDs(t tester, x *Index, count int) {
	t.Helper()
	var want []string
	for i := range count {
		want = append(want, strconv.Itoa(i))
	}
	if diff := cmp.Diff(want, ids(x)); diff != "" {
		t.Fatal(diff)
	}
}

func TestIndexAgreesWithMergingEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]float64{50, 3000, 20000, 400000}).Draw(t, "unit")
		parts := []Changes{arbitrary(t, unit), arbitrary(t, unit), arbitrary(t, unit)}
		var all Changes
		for _, c := range parts {
			all.Spans, all.Accounting = append(all.Spans, c.Spans...), append(all.Accounting, c.Accounting...)
		}
		s := appendAll(t, parts[:2]...)
		x := Open(s.dir, s.sizes, parts[2], new(Memo), "")
		defer x.Close()
		from := at(float64(rapid.IntRange(-1, 50).Draw(t, "from")) * unit)
		to := from + metric.Time(float64(rapid.IntRange(0, 50).Draw(t, "length"))*unit*1e6)
		nodes := []string{"n2"}[:rapid.IntRange(0, 1).Draw(t, "nodes")]

		want := slices.DeleteFunc(all.Merge(""), func(r Run) bool { return r.Start > to || r.End < from || len(nodes) > 0 && !r.holdsAny(nodes) })
		// Whether a job still runs after its last report is not known.
		got := slices.DeleteFunc(slices.Collect(x.During(context.Background(), from, to, nodes)), func(r Run) bool { return r.Running && r.End < from })
		if diff := cmp.Diff(lines(want), lines(got)); diff != "" {
			t.Fatal("in the period: ", diff)
		}
		want = slices.DeleteFunc(all.Merge(""), func(r Run) bool { return !r.HasName("s1") })
		if diff := cmp.Diff(lines(want), lines(x.Named("s1"))); diff != "" {
			t.Fatal("by name: ", diff)
		}
	})
}

func TestABusyDayIsListedInParts(t *testing.T) {
	var c Changes
	for i := range windowRecords + 1 {
		c.Spans = append(c.Spans, span("n1", 1000+float64(i)*4, 1060+float64(i)*4, named(strconv.Itoa(i))))
	}
	wantIDs(t, openIndex(t, appendAll(t, c)), len(c.Spans))
}

func TestReadersKeepTheirMomentWhileTablesMerge(t *testing.T) {
	s := appendAll(t)
	var moments []Sizes
	for i := range 40 {
		must(t, Append(s.dir, s.sizes, numbered(3*i, 3)))
		moments = append(moments, maps.Clone(s.sizes))
	}
	if files, _ := s.dir.List(directory); len(s.sizes) > 7 || len(files) > 12 {
		t.Errorf("the index has %v, and the directory %v", s.sizes, files)
	}
	for i, sizes := range moments {
		wantIDs(t, openIndex(t, stored{s.dir, sizes}), 3*(i+1))
		must(t, errors.Join(Verify(s.dir, sizes)...))
	}
}

func TestAppendCanBeRepeatedAfterAPowerCut(t *testing.T) {
	for steps := 0; ; steps++ {
		s := appendAll(t, numbered(0, 4), numbered(4, 4))
		d := s.dir.(*disktest.Disk)
		d.FailAfter(steps, errors.New("no power"))
		err := Append(d, maps.Clone(s.sizes), numbered(8, 5))
		s.dir = d.PowerCut(rand.New(rand.NewPCG(1, uint64(steps))))
		wantIDs(t, openIndex(t, s), 8)
		must(t, Append(s.dir, s.sizes, numbered(8, 5)))
		wantIDs(t, openIndex(t, s), 13)
		must(t, errors.Join(Verify(s.dir, s.sizes)...))
		if err == nil {
			return
		}
	}
}

func TestDamageHidesOnlyWhatItHit(t *testing.T) {
	spoil := func(s stored, suffix, where string) (name string) {
		for name = range s.sizes {
			if strings.HasSuffix(name, suffix) {
				break
			}
		}
		data, err := disk.ReadFile(s.dir, "jobs/"+name)
		must(t, err)
		data[max(strings.Index(string(data), where), 0)+3] ^= 1
		must(t, disk.WriteFile(s.dir, "jobs/"+name, data))
		if found := Verify(s.dir, s.sizes); len(found) != 1 || !strings.Contains(found[0].Error(), name) {
			t.Fatalf("Verify found %v, want %s", found, name)
		}
		return name
	}
	s := appendAll(t, numbered(0, 100))
	spoil(s, ".idx", "")
	wantIDs(t, openIndex(t, s), 100)
	must(t, Append(s.dir, s.sizes, numbered(100, 100)))
	must(t, errors.Join(Verify(s.dir, s.sizes)...)) // merging has made the table anew

	spoil(s, ".log", `"job":"199","node"`)
	x := openIndex(t, s)
	wantIDs(t, x, 199)
	if len(x.Damaged) != 1 {
		t.Errorf("met the damage %v", x.Damaged)
	}
}

func TestTheLatestScoresStand(t *testing.T) {
	later := Changes{Scored: numbered(1, 1).Scored}
	later.Scored[0].At, later.Scored[0].Start, later.Scored[0].Report = midnight, at(3601), []byte(`"later"`)
	x := openIndex(t, appendAll(t, later, numbered(0, 3)))
	for id, want := range map[string]string{"1": `"later"`, "2": "[2]"} {
		run := x.Named(id)[0]
		if run.Scored.Report != nil {
			t.Errorf("the report of %s was read unasked", id)
		}
		x.Complete(&run)
		if string(run.Scored.Report) != want {
			t.Errorf("job %s has the report %s, want %s", id, run.Scored.Report, want)
		}
	}
}

func TestACrowdedPeriodIsReadInOneWindow(t *testing.T) {
	var c Changes
	for i := range windowRecords + 1 {
		c.Spans = append(c.Spans, span("n1", 1000+float64(i)/50, 1030+float64(i)/50, named(strconv.Itoa(i))))
	}
	x := Open(disktest.New(), Sizes{}, c, new(Memo), "")
	defer x.Close()
	if windows := slices.Collect(x.windows(at(1000), at(1500))); len(windows) != 1 {
		t.Errorf("it takes %d windows, each of which reads every record", len(windows))
	}
}
