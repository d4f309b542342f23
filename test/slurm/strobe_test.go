//go:build !race

package slurm

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"strobe/metric"
	"strobe/store"
)

// site is Strobe on a cluster: a root with a new store, and strobed on each node.
type site struct {
	*cluster
	home  string
	nodes map[string]*process
}

// setUp says what tells Strobe of jobs, besides their cgroups.
type setUp struct{ accounting, hooks bool }

func (c *cluster) install(t *testing.T, with setUp) *site {
	s := &site{cluster: c, home: t.TempDir(), nodes: map[string]*process{}}
	if with.hooks {
		for _, hook := range []string{"prolog", "epilog"} {
			link := filepath.Join(c.dir, hook+".d/90-strobe")
			check(t, os.Symlink(installed("lib/strobe/hooks/slurm-"+hook), link))
			t.Cleanup(func() { os.Remove(link) })
		}
	}
	config := c.write(t, "root.toml", fmt.Sprintf("[store]\ndir = %q\n[accounting]\nenabled = %v\ninterval = '1s'\n", s.data(), with.accounting), 0o644)
	root := start(t, exec.Command("strobe", "aggregate", "--config", config))
	root.log.Await(t, "msg=listening")
	for node := range c.holders {
		s.startNode(t, node)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("root:\n%s\nn1:\n%s\nn2:\n%s", root.log.String(), s.nodes["n1"].log.String(), s.nodes["n2"].log.String())
		}
	})
	return s
}

func (s *site) data() string { return filepath.Join(s.home, "store") }

// startNode leaves all that concerns jobs at its default, the node's name and socket too.
func (s *site) startNode(t *testing.T, node string) {
	config := s.write(t, node+".toml", fmt.Sprintf("[node]\nstate_dir = %q\n[sampling]\ninterval = '250ms'\n"+
		"only = ['cpu', 'meminfo', 'job', 'job_step', 'job_processes']\n[samplers.job_processes]\ninterval = '1s'\n", filepath.Join(s.home, node)), 0o644)
	command := []string{installed("bin/strobed"), "--config", config}
	if node == "n1" { // as the packaged unit runs it; n2's is root
		const user, capabilities = 65533, "+dac_read_search,+perfmon"
		check(t, os.MkdirAll(filepath.Join(s.home, node), 0o700))
		check(t, os.Chown(filepath.Join(s.home, node), user, user))
		command = append([]string{"setpriv", fmt.Sprint("--reuid=", user), fmt.Sprint("--regid=", user), "--clear-groups",
			"--inh-caps=" + capabilities, "--ambient-caps=" + capabilities}, command...)
	}
	s.nodes[node] = start(t, s.on(node, command...))
	s.nodes[node].log.Await(t, "msg=sampling")
}

func (s *site) killNode(node string) { s.nodes[node].end(syscall.SIGKILL) }

func (s *site) strobe(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, exec.Command("strobe", append(args, "--data", s.data())...))
}

// runs waits until the store has so many runs of a job, which have all ended and satisfy ready.
// It leaves out the time that a node waited for a step, which only a slow machine makes long enough to show.
func (s *site) runs(t *testing.T, id string, count int, ready ...func(metric.Job) bool) (jobs []metric.Job) {
	t.Helper()
	await(t, func() string {
		reader, err := store.OpenReader(s.data())
		check(t, err)
		jobs = nil
		for run, err := range reader.Runs(t.Context(), store.JobQuery{Job: id}) {
			check(t, err)
			all := run.Spans
			run.Spans = slices.DeleteFunc(slices.Clone(all), func(span metric.Span) bool {
				return span.Unused && slices.ContainsFunc(all, func(other metric.Span) bool { return other.Node == span.Node && !other.Unused })
			})
			jobs = append(jobs, run.Job)
		}
		if len(jobs) == count && !slices.ContainsFunc(jobs, func(job metric.Job) bool {
			return job.Running || slices.ContainsFunc(ready, func(holds func(metric.Job) bool) bool { return !holds(job) })
		}) {
			return ""
		}
		text, _ := json.MarshalIndent(jobs, "", " ")
		return fmt.Sprintf("want %d finished runs of job %s, which printed %q; have %s", count, id, s.read(id+".out"), text)
	})
	return jobs
}

func inState(state string) func(metric.Job) bool {
	return func(job metric.Job) bool { return job.State == state }
}

func onNodes(count int) func(metric.Job) bool {
	return func(job metric.Job) bool { return len(job.Nodes()) == count }
}

// spans describes a run's spans: "n1" or, for an unused one, "(n1)".
func spans(job metric.Job) string {
	var names []string
	for _, span := range job.Spans {
		if span.Unused {
			span.Node = "(" + span.Node + ")"
		}
		names = append(names, span.Node)
	}
	return strings.Join(names, " ")
}

func steps(job metric.Job) (ids []string) {
	for _, step := range job.Steps {
		ids = append(ids, step.ID+" on "+strings.Join(step.Nodes, ","))
	}
	slices.Sort(ids)
	return ids
}

// report is the JSON of strobe score.
type report struct {
	Job struct {
		ID, User, Name, State, Application string
		Nodes                              []string
	}
	Seconds   float64 `json:"duration_seconds"`
	Resources []map[string]any
	Findings  []struct {
		Kind  string
		Nodes []string
	}
}

func (s *site) score(t *testing.T, args ...string) (r report) {
	t.Helper()
	check(t, json.Unmarshal([]byte(s.strobe(t, append([]string{"score", "--format", "json"}, args...)...)), &r))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.strobe(t, append([]string{"score"}, args...)...))
		}
	})
	return r
}

func (r report) figure(t *testing.T, resource, name string) float64 {
	t.Helper()
	for _, figures := range r.Resources {
		if value, ok := figures[name].(float64); ok && figures["resource"] == resource {
			return value
		}
	}
	t.Fatalf("no %s of %s in %v", name, resource, r.Resources)
	return 0
}

// measuredSeconds is the time that a resource's means are of. It leaves out that
// in which Slurm removes a cgroup, when there is nothing to read.
func (r report) measuredSeconds(resource string) (seconds float64) {
	for _, figures := range r.Resources {
		timeline, _ := figures["timeline_pct"].([]any)
		for _, level := range timeline {
			if level != nil && figures["resource"] == resource {
				seconds += r.Seconds / float64(len(timeline))
			}
		}
	}
	return seconds
}

// finding returns the nodes that the findings of a kind name, and whether there is any.
func (r report) finding(kind string) (nodes []string, found bool) {
	for _, f := range r.Findings {
		if f.Kind == kind {
			nodes, found = append(nodes, f.Nodes...), true
		}
	}
	return nodes, found
}

func (s *site) rows(t *testing.T, set string) (rows []map[string]string) {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(s.strobe(t, "query", "--set", set, "--format", "csv"))).ReadAll()
	check(t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

// growth returns by how much a counter of an instance grew from its first row to its last, over all nodes.
func (s *site) growth(t *testing.T, set, instance, name string) (total float64) {
	last, ticks := map[string]float64{}, map[string]bool{}
	for _, row := range s.rows(t, set) {
		value, err := strconv.ParseFloat(row[name], 64)
		if row["instance"] != instance || err != nil {
			continue
		}
		if before, ok := last[row["node"]]; ok {
			total += value - before
		}
		tick := row["node"] + row["time"]
		if ticks[tick] {
			t.Errorf("%s has two rows of %s at %s", set, instance, tick)
		}
		last[row["node"]], ticks[tick] = value, true
	}
	return total
}

// expectCPU compares Strobe's CPU seconds for a job with its own. The last row comes a tick after the end.
func (s *site) expectCPU(t *testing.T, set, instance string, own float64) {
	t.Helper()
	var measured float64
	await(t, func() string {
		measured = s.growth(t, set, instance, "cpu_us") / 1e6
		if measured < 0.95*own {
			return fmt.Sprintf("%s %s used %.3f s of CPU, and getrusage says %.3f s", set, instance, measured, own)
		}
		return ""
	})
	off := 100 * (measured/own - 1)
	t.Logf("%s %s: %.3f s of CPU; getrusage %.3f s; %+.1f%%", set, instance, measured, own, off)
	if math.Abs(off) > 5 {
		t.Error("that is more than 5% apart")
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
