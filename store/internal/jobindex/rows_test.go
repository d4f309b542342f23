package jobindex

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
	"strobe/store/internal/runtable"
)

var spanCounter = Figurer{Version: "1", Of: func(run *Run, set func(string, float64)) { set("spans", float64(len(run.Spans))) }}

func tabulate(s stored) error {
	x := Open(s.dir, s.sizes, Changes{}, new(Memo), "")
	defer x.Close()
	_, err := x.UpdateRunTable(context.Background(), TableUpdate{Figurer: spanCounter})
	return err
}

// tabled gives all that the table has of a job.
func tabled(job *metric.Job, spans float64) string {
	text := fmt.Sprintln(job.ID, job.Start, job.End, job.Running, job.Cluster, job.Aliases, job.User, job.UID, job.Account, job.Partition,
		job.Name, job.Application, job.State, job.Allocations, job.Suspensions, job.UndatedSuspendedSeconds, spans)
	for _, s := range job.Spans {
		text += fmt.Sprintln(s.Node, s.From, s.To, s.CPUs, s.GPUs)
	}
	return text
}

// listRows also returns how many of them were whole.
func listRows(x *Index, period metric.Period, needsWhole func(*Row) bool) (rows []string, whole int, used bool) {
	columns := Columns{Fields: runtable.AllFields, Figures: []string{"spans"}, Version: spanCounter.Version, NeedsWhole: needsWhole}
	inPeriod := func(job *metric.Job) bool { return job.End >= period.From && job.Start <= period.To }
	used = x.Rows(context.Background(), period, columns, inPeriod, func(row *Row) bool {
		if row.Run == nil {
			rows = append(rows, tabled(row.Job, row.Figures[0]))
		} else {
			rows, whole = append(rows, tabled(row.Job, float64(len(row.Run.Spans)))), whole+1
		}
		return true
	})
	return rows, whole, used
}

// ofFamily puts a letter before all names, so that other families' jobs are not touched.
func ofFamily(letter string, c Changes) Changes {
	for i := range c.Spans {
		c.Spans[i].Job = letter + c.Spans[i].Job
	}
	for i := range c.Accounting {
		a := &c.Accounting[i]
		a.Job, a.Aliases = letter+a.Job, slices.Clone(a.Aliases)
		for k := range a.Aliases {
			a.Aliases[k] = letter + a.Aliases[k]
		}
	}
	return c
}

func TestRowsAgreeWithMergingEverything(t *testing.T) {
	usual := mostChangedJobs
	defer func() { mostChangedJobs = usual }()
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]float64{50, 3000, 20000, 400000}).Draw(t, "unit")
		all := numbered(0, 30)
		next := func() Changes {
			c := ofFamily(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "family"), arbitrary(t, unit))
			all.Spans, all.Accounting = append(all.Spans, c.Spans...), append(all.Accounting, c.Accounting...)
			return c
		}
		s := appendAll(t, numbered(0, 30), next())
		must(t, tabulate(s))
		for range 3 {
			must(t, Append(s.dir, s.sizes, next()))
			mostChangedJobs = rapid.SampledFrom([]int{1, usual, usual}).Draw(t, "most changed")
			if rapid.Bool().Draw(t, "update") {
				must(t, tabulate(s))
			}
		}
		mostChangedJobs = usual
		x := Open(s.dir, s.sizes, next(), new(Memo), "")
		defer x.Close()
		x.Polled = at(float64(rapid.IntRange(0, 55).Draw(t, "polled"))*unit + 10)
		from := at(float64(rapid.IntRange(-1, 30).Draw(t, "from")) * unit)
		period := metric.Period{From: from, To: from + metric.Time(float64(rapid.IntRange(0, 60).Draw(t, "length"))*unit*1e6)}

		var want []string
		for _, run := range x.merge(all) {
			if run.End >= period.From && run.Start <= period.To {
				want = append(want, tabled(&run.Job, float64(len(run.Spans))))
			}
		}
		wholeOnes := rapid.SampledFrom([]string{"none", "7", ""}).Draw(t, "whole")
		got, _, used := listRows(x, period, func(row *Row) bool { return strings.Contains(row.Job.ID, wholeOnes) })
		if diff := cmp.Diff(want, got); diff != "" || !used {
			t.Fatal(used, diff)
		}
	})
}

// expire drops the runs that ended before a time, and updates the table. It returns how many rows that wrote.
func expire(t tester, s *stored, cutoff metric.Time) int {
	ctx := context.Background()
	expired, _ := openIndex(t, *s).ExpiredBy(ctx, cutoff)
	sizes, expiry, err := Expire(ctx, s.dir, s.sizes, expired)
	must(t, err)
	s.sizes = sizes
	rows, err := openIndex(t, *s).UpdateRunTable(ctx, TableUpdate{Figurer: spanCounter, Expiry: expiry})
	must(t, err)
	return rows
}

func TestATableThatOutlastsAnExpiryIsLikeANewOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]float64{3000, 20000, 400000}).Draw(t, "unit")
		s := appendAll(t, numbered(100, 1), arbitrary(t, unit), ofFamily("a", arbitrary(t, unit)))
		must(t, errors.Join(tabulate(s), Append(s.dir, s.sizes, arbitrary(t, unit))))
		expire(t, &s, at(float64(rapid.IntRange(0, 60).Draw(t, "cutoff"))*unit))
		got, _, used := listRows(openIndex(t, s), allTime, nil)
		must(t, errors.Join(runtable.Remove(s.dir), tabulate(s)))
		want, _, _ := listRows(openIndex(t, s), allTime, nil)
		if diff := cmp.Diff(want, got); diff != "" || !used {
			t.Fatal(used, diff)
		}
	})
}

func TestAnExpiryRewritesOnlyTheOldestDays(t *testing.T) {
	const perDay, days = 24, 20
	s := appendAll(t, numbered(0, days*perDay))
	must(t, tabulate(s))
	written := expire(t, &s, at(perDay*3600))
	rows, whole, _ := listRows(openIndex(t, s), allTime, nil)
	if len(rows) != (days-1)*perDay || whole > 0 || written > 2*perDay {
		t.Errorf("%d rows were written, and then there are %d runs, of which the table lacks %d", written, len(rows), whole)
	}
}

func TestAReusedIDDoesNotReviveARunThatWasNeverEnded(t *testing.T) {
	const day = 86400
	s := appendAll(t, Changes{Spans: []metric.Span{span("n1", 0, 600, open)}})
	must(t, errors.Join(tabulate(s), Append(s.dir, s.sizes, Changes{Spans: []metric.Span{span("n2", 20*day, 20*day+600, open)}})))
	x, period := openIndex(t, s), metric.Period{From: at(15 * day), To: at(25 * day)}
	var got, want []metric.Time
	for run := range x.During(t.Context(), period.From, period.To, nil) {
		want = append(want, run.Start)
	}
	mayOverlap := func(job *metric.Job) bool { return job.End >= period.From || job.Running }
	x.Rows(t.Context(), period, Columns{}, mayOverlap, func(row *Row) bool {
		got = append(got, row.Job.Start)
		return true
	})
	if !slices.Equal(got, want) || len(got) != 1 {
		t.Errorf("the table gives runs from %v, and the log from %v", got, want)
	}
}

// unlistable fails to list the run table.
type unlistable struct{ disk.Dir }

func (d unlistable) List(name string) ([]string, error) {
	if name == runtable.Directory {
		return nil, errors.New("the table was listed")
	}
	return d.Dir.List(name)
}

func TestCheckingTheLogLeavesTheRunTableAlone(t *testing.T) {
	s := appendAll(t, numbered(0, 30))
	must(t, errors.Join(tabulate(s), CheckNotNewer(unlistable{s.dir}, s.sizes)))
}

func TestAnUpdateOfTheRunTableCanBeRepeatedAfterAPowerCut(t *testing.T) {
	for steps := 0; ; steps++ {
		s := appendAll(t, numbered(0, 30))
		must(t, errors.Join(tabulate(s), Append(s.dir, s.sizes, numbered(30, 20))))
		d := s.dir.(*disktest.Disk)
		d.FailAfter(steps, errors.New("no power"))
		err := tabulate(s)
		s.dir = d.PowerCut(rand.New(rand.NewPCG(1, uint64(steps))))
		before, _, _ := listRows(openIndex(t, s), allTime, nil)
		must(t, tabulate(s))
		after, whole, _ := listRows(openIndex(t, s), allTime, nil)
		if len(after) != 50 || whole > 0 || !slices.Equal(before, after) || len(runtable.Verify(s.dir)) > 0 {
			t.Fatalf("after %d steps, there are %d runs, and after an update %d, of which the table lacks %d", steps, len(before), len(after), whole)
		}
		if err == nil {
			return
		}
	}
}

// meteredDir counts the bytes that are read.
type meteredDir struct {
	disk.Dir
	bytes *atomic.Int64
}

type meteredFile struct {
	disk.File
	bytes *atomic.Int64
}

func (d meteredDir) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	if err != nil {
		return nil, err
	}
	return meteredFile{file, d.bytes}, nil
}

func (f meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	f.bytes.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

func TestRowsCostOnlyTheirColumns(t *testing.T) {
	const jobs = 3000
	var c Changes
	for i := range jobs {
		c.Spans = append(c.Spans, span("n1", float64(i)*60, float64(i)*60+600, named(fmt.Sprint(i))))
	}
	s := appendAll(t, c)
	must(t, errors.Join(tabulate(s), Append(s.dir, s.sizes, numbered(7, 1))))
	metered := meteredDir{s.dir, new(atomic.Int64)}
	rows, whole := 0, 0
	allocations := testing.AllocsPerRun(1, func() {
		rows, whole = 0, 0
		metered.bytes.Store(0)
		columns := Columns{Figures: []string{"spans"}, Version: spanCounter.Version}
		openIndex(t, stored{metered, s.sizes}).Rows(t.Context(), metric.Period{To: metric.MaxTime}, columns, func(*metric.Job) bool { return true }, func(row *Row) bool {
			rows++
			if row.Run != nil {
				whole++
			}
			return true
		})
	})
	// An ID, two times and a figure take 36 bytes. The rest is for the job that has changed, which now has two runs.
	if read := metered.bytes.Load(); rows != jobs+1 || whole != 2 || read > 36*jobs+64<<10 || allocations > jobs/4 {
		t.Errorf("%d rows, of which %d were whole, took %d bytes and %.0f allocations", rows, whole, read, allocations)
	}
}
