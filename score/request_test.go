package score

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"strobe/metric"
	"strobe/score/findings"
	"strobe/store"
)

const hour = 3600

// asking is a job of a scene, as it was asked for.
type asking struct {
	nodes       []string
	cpus, gpus  int
	mebibytes   uint64
	limit       int
	state, exit string
	form        metric.RequestForm
	// steps is how many srun started, each with ranks in all.
	steps, ranks int
}

func (a asking) job() metric.Job {
	if a.nodes == nil {
		a.nodes = []string{"a"}
	}
	job := changed(sceneOn(a.nodes...), func(s *metric.Span) {
		s.CPUs, s.GPUs, s.MemoryBytes = cmp.Or(a.cpus, 1), a.gpus, a.mebibytes*mebibyte
		if a.gpus > 0 {
			s.GPUList = fmt.Sprint("0-", a.gpus-1)
		}
	})
	job.User, job.Name, job.State, job.ExitCode = "u1", "lmp", cmp.Or(a.state, "COMPLETED"), a.exit
	job.TimeLimitSeconds, job.Form, job.Ranks = a.limit, a.form, a.ranks
	for i := range a.steps {
		job.Steps = append(job.Steps, metric.Step{ID: fmt.Sprint(i), Start: job.Start, End: job.End})
	}
	return job
}

// marked has a high-water mark, in MiB, that its samples show only half of.
func marked(node string, cpus load, peak float64) series {
	return own(node, cpus, steady(peak/2*mebibyte)).with("used_peak_bytes", steady(peak*mebibyte).gauge()...)
}

func directives(requests []Request) string {
	var lines []string
	for _, r := range requests {
		if r.Directive != nil {
			lines = append(lines, strings.TrimPrefix(*r.Directive, "#SBATCH "))
		}
	}
	return strings.Join(slices.Compact(lines), " ")
}

// checkFindingsAgree holds the findings against the requests.
func checkFindingsAgree(t tester, report *Report) {
	t.Helper()
	for resource, kind := range overrequestKinds {
		r, found := cmp.Or(findRequest(report.Requests, resource), &Request{}), findingsOf(report, kind)
		if r.isLowered() != (len(found) == 1) || len(found) == 1 && !strings.HasSuffix(found[0].Advice, *r.Directive) {
			t.Errorf("the request is %s, and the findings are %+v", directives(report.Requests), found)
		}
	}
	for _, f := range report.Findings {
		if _, line, names := strings.Cut(f.Advice, ": #"); names && !strings.Contains(directives(report.Requests), strings.TrimPrefix(line, "SBATCH ")) {
			t.Errorf("%s advises %q, and the requests %s", f.Kind, f.Advice, directives(report.Requests))
		}
	}
}

type adviceCase struct {
	name string
	job  metric.Job
	rows []series
	// want has all the directives, and reason is part of one request's.
	want, reason string
}

func (c *adviceCase) check(t *testing.T, earlier ...store.Run) *Report {
	t.Helper()
	src := sourceOf(c.rows...)
	src.runs, src.chunkRows = earlier, 40
	report := compute(t, src, c.job, Config{})
	checkFindingsAgree(t, report)
	explained := slices.ContainsFunc(report.Requests, func(r Request) bool { return strings.Contains(r.Reason, c.reason) })
	if directives(report.Requests) != c.want || !explained {
		t.Errorf("want %q, as %q; the requests are %s", c.want, c.reason, jsonOf(t, report.Requests))
	}
	return report
}

func checkAdvice(t *testing.T, cases []adviceCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.check(t) })
	}
}

func perCPU(mebibytes uint64, tasks, cpusPerTask int) metric.RequestForm {
	return metric.RequestForm{MemoryPerCPU: mebibytes * mebibyte, Tasks: tasks, CPUsPerTask: cpusPerTask}
}

func perNode(tasks, cpusPerTask int) metric.RequestForm {
	return metric.RequestForm{MemoryPerNode: 1000 * mebibyte, Tasks: tasks, CPUsPerTask: cpusPerTask}
}

func TestMemoryAndTimeToAskFor(t *testing.T) {
	large := asking{mebibytes: 16384, limit: 48 * hour}
	ending := func(state, exit string) metric.Job {
		a := large
		a.state, a.exit = state, exit
		return a.job()
	}
	running := ending("RUNNING", "")
	running.Running = true
	requeued := large.job()
	requeued.Attempt = 2
	session, underPBS := asking{limit: 100, state: "TIMEOUT"}.job(), asking{limit: 100, exit: "-29:0", form: metric.RequestForm{Scheduler: metric.SchedulerPBS}}.job()
	session.Name, underPBS.State = "interactive", ""
	pair := asking{nodes: []string{"a", "b"}, mebibytes: 16384}.job()
	small, sampled := marked("a", steady(1), 1229), own("a", steady(1), steady(100*mebibyte))
	cutShort := marked("a", steady(1)[:80], 1229)
	for name := range cutShort.columns {
		cutShort.columns[name] = cutShort.columns[name][:81]
	}
	charged := func(mark, cache load) series {
		return own("a", steady(1), steady(100*mebibyte)).with("memory_peak_bytes", mark.gauge()...).with("cache_bytes", cache.gauge()...)
	}
	node := func(mebibytes float64) series {
		return rowsOf("meminfo", "", columns{"mem_total_bytes": steady(mebibytes * mebibyte).gauge(), "mem_available_bytes": steady(1).gauge()}).on("a")
	}
	imported := large.job()
	imported.Use = metric.AccountedUse{MemoryBytes: gibibyte, CPUSeconds: 90}
	checkAdvice(t, []adviceCase{
		{"far too much", large.job(), rows(small), "--mem=1500M --time=0:05:00", "its peak"},
		{"next to nothing", asking{mebibytes: 3584}.job(), rows(marked("a", steady(1), 1)), "--mem=100M", "no time limit"},
		{"a trifling gain", asking{mebibytes: 300, limit: 600}.job(), rows(marked("a", steady(1), 1)), "", fits},
		{"a fair margin", asking{mebibytes: 2000}.job(), rows(small), "", fits},
		{"the fullest node", pair, rows(small, marked("b", steady(1), 8000)), "--mem=10G", ""},
		{"a silent node", pair, rows(small), "", "too little"},
		{"thin coverage", large.job(), rows(small.thinned()), "--time=0:05:00", "too little"},
		{"an end that was not seen", large.job(), rows(cutShort), "--time=0:05:00", "the end of the run"},
		{"samples alone", large.job(), rows(sampled), "--time=0:05:00", "only sampled"},
		{"sacct alone", imported, nil, "--time=0:05:00", "MaxRSS"},
		{"a mark that is all cache", large.job(), rows(charged(ramp(100*mebibyte, 9100*mebibyte), ramp(0, 9000*mebibyte))), "--mem=200M --time=0:05:00", ""},
		{
			"a spike before the cache", large.job(),
			rows(charged(steady(4000*mebibyte).during(0, 10, 100*mebibyte), steady(0).during(50, 100, 3800*mebibyte))), "--mem=4800M --time=0:05:00", "",
		},
		{"whole nodes", asking{cpus: 10, mebibytes: 16384}.job(), rows(marked("a", steady(10), 1229), busy("a", steady(10)), node(17000)), "", "whole nodes"},
		{"by CPU", asking{cpus: 8, mebibytes: 16384, form: perCPU(2048, 8, 1), steps: 1, ranks: 8}.job(), rows(marked("a", steady(8), 1229)), "--mem-per-cpu=200M", ""},
		{"by core", asking{cpus: 8, mebibytes: 8192, form: perCPU(2048, 4, 1), steps: 1, ranks: 4}.job(), rows(marked("a", steady(8), 1229)), "--mem-per-cpu=400M", ""},
		{
			"steps of one CPU", asking{cpus: 8, mebibytes: 16384, form: perCPU(2048, 8, 1), steps: 8, ranks: 1}.job(),
			rows(marked("a", steady(8), 1229), rowsOf("job_step", "7.3", columns{"used_peak_bytes": {600 * mebibyte}}).on("a").at(75)), "--mem-per-cpu=750M", "largest step",
		},
		{"failed", ending("FAILED", "1:0"), rows(small), "", "an error"},
		{"failed, by a hook's word", ending("COMPLETED", "0:11"), rows(small), "", "an error"},
		{"cancelled", ending("CANCELLED", "0:15"), rows(small), "", "cancelled"},
		{"preempted", ending("PREEMPTED", ""), rows(small), "", "stopped early"},
		{"running", running, rows(small), "", "still running"},
		{"requeued", requeued, rows(small), "--mem=1500M", "checkpoint"},
		{"timed out", asking{mebibytes: 16384, limit: 100, state: "TIMEOUT"}.job(), rows(small), "--time=0:05:00", "a guess"},
		{"a session left idle", session, rows(marked("a", steady(0), 1)), "", "left idle"},
		{"timed out under PBS", underPBS, rows(small), "#PBS -l walltime=00:05:00", "a guess"},
		{"timed out under Flux", asking{state: "TIMEOUT", form: metric.RequestForm{Scheduler: metric.SchedulerFlux}}.job(), rows(small), "", ""},
		{"timed out after days", asking{limit: 30 * hour, state: "TIMEOUT"}.job(), nil, "--time=2-12:00:00", ""},
		{"killed", ending("OUT_OF_MEMORY", "0:125"), rows(small), "--mem=32G", "a guess"},
		{"a process killed", large.job(), rows(marked("a", steady(1), 1229).with("oom_kills", steady(0).during(50, 100, 1).gauge()...)), "--mem=32G", ""},
		{"killed near the node's size", ending("OUT_OF_MEMORY", ""), rows(small, node(20000)), "--mem=18000M", "all that these nodes have"},
		{"killed at the node's size", ending("OUT_OF_MEMORY", ""), rows(small, node(17000)), "", "larger ones"},
		{"all but killed", asking{mebibytes: 1250}.job(), rows(small), "--mem=1500M", "close to its limit"},
	})
}

func TestCPUsAndGPUsToAskFor(t *testing.T) {
	threaded := asking{cpus: 16, mebibytes: 1000, form: perNode(1, 16)}
	with := func(a asking, change func(*asking)) metric.Job {
		change(&a)
		return a.job()
	}
	shaped := func(form metric.RequestForm, ranks int) metric.Job {
		return with(threaded, func(a *asking) { a.form, a.ranks, a.steps = form, ranks, min(1, ranks) })
	}
	using := func(cpus load) []series { return rows(marked("a", cpus, 800)) }
	bursts := steady(1)
	for i := 0; i < sceneSeconds; i += 10 {
		bursts[i] = 16
	}
	wide := with(threaded, func(a *asking) { a.nodes, a.form.Tasks = []string{"a", "b"}, 2 })
	gpus := func(form metric.RequestForm) metric.Job { return asking{gpus: 4, mebibytes: 1000, form: form}.job() }
	onGPUs := func(second load) []series {
		return append(using(steady(1)), gpuAt("a", "0000:01:00.0", steady(90)), gpuAt("a", "0000:02:00.0", second),
			gpuAt("a", "0000:03:00.0", steady(0)), gpuAt("a", "0000:04:00.0", steady(0)))
	}
	pbs := with(threaded, func(a *asking) {
		a.form, a.mebibytes, a.limit = metric.RequestForm{Scheduler: metric.SchedulerPBS, Tasks: 2}, 8192, 10*hour
	})
	checkAdvice(t, []adviceCase{
		{"one thread", threaded.job(), using(steady(1.02)), "--cpus-per-task=1", ""},
		{"most of them", threaded.job(), using(steady(9)), "", fits},
		{"the busiest node", wide, append(using(steady(1)), marked("b", steady(6), 800)), "--cpus-per-task=6", ""},
		{"one low node", wide, append(using(steady(3)), marked("b", steady(14), 800)), "", fits},
		{"bursts", threaded.job(), using(bursts), "", fits},
		{"one short burst", threaded.job(), using(steady(1).during(0, 1, 4)), "--cpus-per-task=1", ""},
		{"threads that queue", threaded.job(), rows(using(steady(1))[0].with("cpu_stall_us", steady(0.9).counter(1e6)...)), "", "waited for CPUs"},
		{"a crowded node", threaded.job(), append(using(steady(1)), busy("a", steady(16)).with("runnable_tasks", steady(40).gauge()...)), "", "was crowded"},
		{"a rank on each core", shaped(perNode(8, 2), 8), append(using(steady(8)), threadsOn("a", 32, 16)), "", fits},
		{"threads of cores", threaded.job(), append(using(steady(2)), threadsOn("a", 32, 16)), "--cpus-per-task=4", ""},
		{"asked for in cores", shaped(perNode(1, 8), 0), append(using(steady(2)), threadsOn("a", 32, 16)), "--cpus-per-task=2", ""},
		{"ranks of one thread", shaped(perNode(4, 4), 4), using(steady(4)), "--cpus-per-task=1", ""},
		{"ranks that wait", shaped(perNode(16, 1), 16), using(steady(2)), "", "each of its tasks"},
		{"tasks and no ranks", shaped(perNode(16, 1), 0), using(steady(1)), "--ntasks=1", ""},
		{"ranks of mpirun's", shaped(perNode(16, 1), 0), append(using(steady(1)), processRows("7/12", 40, 80).at(50, 60)), "", "each of its ranks"},
		{"exclusive", shaped(perNode(1, 1), 0), using(steady(1)), "", "--exclusive"},
		{"memory that goes by CPU", shaped(perCPU(1000/16, 1, 16), 0), using(steady(2)), "--mem-per-cpu=500M --cpus-per-task=2", "keeps its memory"},
		{"memory that may go by CPU", shaped(metric.RequestForm{}, 0), using(steady(2)), "--mem=1000M --cpus-per-task=2 --ntasks=1", "keeps its memory"},
		{"a limit that fewer could meet", with(threaded, func(a *asking) { a.limit = 120 }), using(steady(2.3)), "--time=0:05:00 --cpus-per-task=3", "longer with fewer"},
		{"idle GPUs", gpus(perNode(1, 1)), onGPUs(steady(0)), "--gres=gpu:1", ""},
		{"a GPU used once", gpus(metric.RequestForm{MemoryPerNode: 1, GPUsPer: metric.PerNode, GPUType: "a100"}), onGPUs(steady(0).during(5, 6, 3)), "--gpus-per-node=a100:2", ""},
		{"memory that goes by GPU", gpus(metric.RequestForm{MemoryPerGPU: 250 * mebibyte, GPUsPer: metric.PerJob}), onGPUs(steady(0)), "--mem-per-gpu=1000M --gpus=1", ""},
		{"a GPU with no data", gpus(perNode(1, 1)), onGPUs(steady(0))[:4], "", "not all of its GPUs"},
		{"PBS", pbs, using(steady(2)), "#PBS -l select=1:ncpus=2:mpiprocs=2:mem=1000mb #PBS -l walltime=00:05:00 #PBS -l select=1:ncpus=2:mpiprocs=2:mem=1000mb", ""},
	})
}

// earlierRun has its scores stored.
func earlierRun(t *testing.T, id string, a asking, seconds float64, rows ...series) store.Run {
	job := a.job()
	digest := compute(t, sourceOf(rows...), job, Config{}).Digest()
	findRequest(digest.Requests, RequestTime).Basis.Needed = seconds
	job.ID, job.Start, job.End = id, at(-seconds-1000), at(-1000)
	return store.Run{Job: job, Scored: &metric.Scored{Digest: []byte(jsonOf(t, digest))}}
}

func TestEarlierRunsBoundTheAdvice(t *testing.T) {
	large := asking{mebibytes: 16384, limit: 48 * hour}
	c := adviceCase{job: large.job(), rows: rows(marked("a", steady(1), 100))}
	larger := earlierRun(t, "1", large, 25*60, marked("a", steady(1), 1229))
	otherName, otherUser := larger, larger
	otherName.Name, otherUser.User = "other", "u2"
	unscored := store.Run{Job: changed(large.job(), func(s *metric.Span) { s.From, s.To = at(-1100), at(-1000) })}
	unscored.ID, unscored.Start, unscored.End = "5", at(-1100), at(-1000)
	itsRows := marked("a", steady(1), 4000).at(ramp(-1100, -1000).gauge()...)
	itsRows.instance, itsRows.times[0] = "5", -1100
	c.rows = append(c.rows, itsRows)
	for _, with := range []struct {
		want, reason string
		earlier      []store.Run
	}{
		{"--mem=200M --time=0:05:00", "its peak", []store.Run{otherName, otherUser}},
		{"--mem=1500M --time=0:45:00", "the most of 2 runs", []store.Run{larger}},
		{"--mem=4800M --time=0:05:00", "the most of 2 runs", []store.Run{unscored}},
		{"--mem=4G --time=0:05:00", "ran out of 2 GiB", []store.Run{earlierRun(t, "1", asking{mebibytes: 2048, state: "OUT_OF_MEMORY"}, 100)}},
		{"--mem=200M --time=4:00:00", "met a limit of 2 h", []store.Run{earlierRun(t, "1", asking{limit: 2 * hour, state: "TIMEOUT"}, 2*hour)}},
		{"", "an earlier run needed more", []store.Run{earlierRun(t, "1", large, 40*hour, marked("a", steady(1), 13000))}},
	} {
		c.want, c.reason = with.want, with.reason
		report := c.check(t, with.earlier...)

		// A reader who may see none of them is told just what a job with none would be.
		src := sourceOf(c.rows...)
		alone := compute(t, src, c.job, Config{})
		src.runs = with.earlier
		hidden, digest := Baseline{Source: src, Visible: func(*metric.Job) bool { return false }}, report.Digest()
		if err := cmp.Or(hidden.CorrectDigest(context.Background(), c.job, &digest), hidden.CorrectReport(context.Background(), c.job, report)); err != nil {
			t.Fatal(err)
		}
		if jsonOf(t, report) != jsonOf(t, alone) || jsonOf(t, digest) != jsonOf(t, alone.Digest()) {
			t.Errorf("hidden runs show through:\n%s\n%s\nwant\n%s", jsonOf(t, report), jsonOf(t, digest), jsonOf(t, alone))
		}
	}
}

func TestEarlierRunsCountWhenAJobIsToldToAskForMore(t *testing.T) {
	small := marked("a", steady(1), 1229)
	for _, with := range []struct {
		adviceCase
		earlier store.Run
	}{
		{
			adviceCase{"near its limit", asking{mebibytes: 1250}.job(), rows(small), "--mem=4800M", "close to its limit"},
			earlierRun(t, "1", asking{mebibytes: 16384}, 100, marked("a", steady(1), 4000)),
		},
		{
			adviceCase{"killed", asking{mebibytes: 2048, state: "OUT_OF_MEMORY"}.job(), rows(small), "--mem=32G", "ran out of 16 GiB"},
			earlierRun(t, "1", asking{mebibytes: 16384, state: "OUT_OF_MEMORY"}, 100),
		},
		{
			adviceCase{"timed out", asking{limit: 100, state: "TIMEOUT"}.job(), rows(small), "--time=4:00:00", "a limit of 2 h"},
			earlierRun(t, "1", asking{limit: 2 * hour, state: "TIMEOUT"}, 2*hour),
		},
		{
			adviceCase{"fewer CPUs", asking{cpus: 16, limit: hour, form: perNode(1, 16)}.job(), rows(marked("a", steady(2.3), 1)), "--time=1:45:00 --cpus-per-task=3", "longer with fewer"},
			earlierRun(t, "1", asking{cpus: 16, limit: hour}, 55*60),
		},
	} {
		t.Run(with.name, func(t *testing.T) { with.check(t, with.earlier) })
	}
}

func TestATaskIsBoundByAnEarlierArrayAndNotByItsOwn(t *testing.T) {
	large := asking{mebibytes: 16384}
	c := adviceCase{job: large.job(), rows: rows(marked("a", steady(1), 100)), want: "--mem=1500M", reason: "the most of 2 runs"}
	lastWeek, sibling := earlierRun(t, "1", large, 100, marked("a", steady(1), 1229)), earlierRun(t, "6", large, 50, marked("a", steady(1), 8000))
	c.job.Aliases, sibling.Aliases, lastWeek.Aliases = []string{"6_2"}, []string{"6_1"}, []string{"1_1"}
	c.check(t, lastWeek, sibling)
}

func TestAnUnscoredRunIsReadOnceForAllLaterOnes(t *testing.T) {
	job := asking{mebibytes: 16384}.job()
	earlier := store.Run{Job: job}
	earlier.ID, earlier.Start, earlier.End = "5", at(-200), at(-100)
	scans := func(ctx context.Context, runs ...store.Run) int {
		src := sourceOf(marked("a", steady(1), 100))
		src.runs = runs
		if _, err := Compute(ctx, src, job, Config{}); err != nil {
			t.Fatal(err)
		}
		return src.scansOfTheSet["job"]
	}
	ctx := new(Cache).In(context.Background())
	if alone, first, second := scans(t.Context()), scans(ctx, earlier), scans(ctx, earlier); first <= alone || second != alone {
		t.Errorf("it takes %d scans alone, %d with the earlier run, and %d again", alone, first, second)
	}
}

func TestAPartGetsNoAdvice(t *testing.T) {
	report := computePart(t, sourceOf(marked("a", steady(1), 100)), asking{cpus: 8, mebibytes: 16384, limit: 48 * hour}.job(), Part{To: at(50)})
	if len(report.Requests) != 3 || hasSuggestion(report.Requests) || slices.Contains(report.Checked, findings.TimeOverrequest) {
		t.Errorf("it has %s", jsonOf(t, report.Requests))
	}
}

func TestOneSuggestionForAnArray(t *testing.T) {
	for last, want := range map[string]string{
		"COMPLETED": "--mem=1500M --time=0:05:00", "FAILED": "--mem=1500M --time=0:05:00", "OUT_OF_MEMORY": "--mem=32G", "CANCELLED": "", "unscored": "",
	} {
		var jobs []metric.Job
		var digests []*Digest
		for i, peak := range []float64{100, 1229, 300, 100, 100} {
			job := asking{mebibytes: 16384, limit: 48 * hour}.job()
			if i == 4 {
				job.State = last
			}
			jobs, digests = append(jobs, job), append(digests, new(compute(t, sourceOf(marked("a", steady(1), peak)), job, Config{}).Digest()))
		}
		if last == "unscored" {
			digests[4] = nil
		}
		if all := RequestsForAll(jobs, digests, Config{}); directives(all) != want || *all[0].Used != 1229*mebibyte {
			t.Errorf("with a last task that is %s, want %q: %s", last, want, jsonOf(t, all))
		}
	}
}

// The second run has what the options of the first one's advice give it, and does the same work.
func TestAdviceIsSafeAndFinal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tasks, each := rapid.IntRange(1, 8).Draw(t, "tasks"), rapid.IntRange(1, 16).Draw(t, "CPUs for each")
		memory := uint64(rapid.IntRange(50, 8000).Draw(t, "MiB for each CPU"))
		byCPU, limit := rapid.Bool().Draw(t, "by CPU"), 60*rapid.IntRange(2, 3000).Draw(t, "minutes")
		busyCPUs := rapid.Float64Range(0.1, float64(tasks*each)).Draw(t, "busy")
		peak := rapid.Float64Range(1, float64(memory)*float64(tasks*each)).Draw(t, "peak")
		if !byCPU {
			memory *= uint64(tasks * each)
		}
		for round := range 2 {
			a := asking{cpus: tasks * each, mebibytes: memory, limit: limit, form: perNode(tasks, each), steps: 1, ranks: tasks}
			if byCPU {
				a.mebibytes, a.form = memory*uint64(a.cpus), perCPU(memory, tasks, each)
			}
			if float64(a.mebibytes) < peak || limit < sceneSeconds || float64(a.cpus) < busyCPUs-0.1 {
				t.Fatalf("%+v is too little", a)
			}
			src := sourceOf(marked("a", steady(min(busyCPUs, float64(a.cpus))), peak))
			src.chunkRows = sceneSeconds
			report := compute(t, src, a.job(), Config{})
			checkFindingsAgree(t, report)
			if round == 1 && hasSuggestion(report.Requests) {
				t.Fatalf("there is further advice for %+v: %s", a, directives(report.Requests))
			}
			for option := range strings.FieldsSeq(directives(report.Requests)) {
				name, value, _ := strings.Cut(option, "=")
				var number, minutes int
				_, _ = fmt.Sscanf(value, "%d:%d", &number, &minutes) // only a time has minutes
				switch {
				case name == "--time":
					limit = number*hour + minutes*60
				case name == "--cpus-per-task":
					each = number
				case strings.HasSuffix(value, "G"):
					memory = uint64(number) << 10
				default:
					memory = uint64(number)
				}
			}
		}
	})
}
