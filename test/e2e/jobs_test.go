package e2e

import (
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

type jobSummary struct {
	ID, Cluster, User, Name, Start, End string
	Nodes                               []string
}

// report is the JSON of strobe score.
type report struct {
	Job       jobSummary
	Seconds   float64 `json:"duration_seconds"`
	Resources []map[string]any
}

func parseReport(t *testing.T, text string) report {
	t.Helper()
	return parseJSON[report](t, text)[0]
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

func (c *cluster) jobs() []row {
	c.t.Helper()
	return parseCSV(c.t, strobe(c.t, "jobs", "--data", c.store, "--format", "csv"))
}

func (c *cluster) awaitJobsEnded(count int) {
	c.t.Helper()
	eventually(c.t, "jobs to end", func() bool {
		ends := columns(c.jobs(), "end")
		return len(ends) == count && !slices.Contains(ends, "")
	})
}

func TestJobIsScoredOnALiveStore(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("")
	for node, available := range map[string]string{"n1": "250", "n2": "750"} {
		c.tree = tempDir(t)
		write(t, c.tree, "proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: "+available+" kB\n")
		c.startNode(node, "[sampling]\ninterval = '50ms'\nonly = ['meminfo']\n")
		c.job(node, "start", "4211", "--user", "u1", "--name", "lmp")
	}
	c.awaitFreshRows("meminfo", "--node", "n1")
	c.awaitFreshRows("meminfo", "--node", "n2")
	contains(t, strobe(t, "score", "--data", c.store, "4211"), "Job 4211 (lmp), user u1, cluster alpha", "running for")
	equal(t, "running jobs", columns(c.jobs(), "id", "nodes", "end"), []string{"4211 n1 n2 "})

	c.job("n1", "end", "4211")
	c.job("n2", "end", "4211")
	c.awaitJobsEnded(1)
	listed := parseJSON[jobSummary](t, strobe(t, "jobs", "--data", c.store, "--format", "json"))[0]
	equal(t, "the job", listed, jobSummary{"4211", "alpha", "u1", "lmp", c.jobs()[0]["start"], c.jobs()[0]["end"], []string{"n1", "n2"}})

	// The nodes use 75% and 25%, whose standard deviation is 70.7% of their mean.
	scores := parseReport(t, strobe(t, "score", "--data", c.store, "--format", "json", "4211"))
	equal(t, "the scored job", scores.Job, listed)
	near(t, "sigma_pct", scores.figure(t, "memory", "sigma_pct"), 70.71, 0.01)
	inCSV := parseCSV(t, strobe(t, "score", "--data", c.store, "--format", "csv", "4211@"+listed.Start))
	contains(t, strings.Join(columns(inCSV, "resource", "limit", "peak_pct", "peak_score", "balance_score"), "\n"), "memory 1024000 75 8 1")
	table := strobe(t, "score", "--data", c.store, "4211")
	contains(t, table, "75%  [8]", "±70%")
	lacks(t, table, "\x1b", "running")
}

func TestRowsCarryTheOnlyJob(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("")
	c.startNode("n1", onlyLoadavg)
	c.awaitFreshRows("loadavg")
	for _, event := range []string{"start a", "start b", "end a", "end b"} {
		c.job("n1", strings.Fields(event)...)
		c.awaitFreshRows("loadavg")
	}
	tags := func(flags ...string) []string { return slices.Compact(columns(c.query("loadavg", flags...), "job_id")) }
	equal(t, "job_id", tags(), []string{"", "a", "", "b", ""})
	// A row that is read just as the job begins or ends may have no tag.
	equal(t, "job_id while a ran", strings.TrimPrefix(strings.Join(tags("--job", "a"), ","), ","), "a,")
	equal(t, "job_id while b ran", strings.TrimSuffix(strings.Join(tags("--job", "b"), ","), ","), ",b")
}

func TestJobSurvivesARestartOfTheDaemon(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){"stop": (*process).stop, "kill": (*process).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			c.startRoot("")
			node := c.startNode("n1", onlyLoadavg)
			c.job("n1", "start", "7", "--name", "lmp")
			c.awaitFreshRows("loadavg")
			began := c.jobs()[0]["start"]
			end(node)
			c.startNode("n1", onlyLoadavg)
			c.awaitFreshRows("loadavg")
			rows := c.query("loadavg")
			last := rows[len(rows)-1]
			equal(t, "job_id after the restart", last["job_id"], "7")
			c.job("n1", "end", "7")
			c.awaitJobsEnded(1)
			equal(t, "jobs", columns(c.jobs(), "id", "name", "start"), []string{"7 lmp " + began})
			if ended := c.jobs()[0]["end"]; instant(t, ended).Before(instant(t, last["time"])) {
				t.Errorf("the job ended at %s, before its row of %s", ended, last["time"])
			}
		})
	}
}

func TestHooksThatAreMissedOrRepeated(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("")
	node := c.startNode("n1", onlyLoadavg)
	for _, event := range []string{"end unseen", "start twice", "start twice --user u1", "end twice", "end twice", "start endless"} {
		c.job("n1", strings.Fields(event)...)
	}
	node.stop()
	equal(t, "jobs", columns(c.jobs(), "id", "user"), []string{"unseen ", "twice u1", "endless "})
	fails(t, command("strobe", "job", "start", "1", "--socket", c.socket("n1")), 1, "is it running")
}

func TestHostileNamesStayText(t *testing.T) {
	t.Parallel()
	const name, user = "=1+1|<script>,\"\n\x1b[2J", "--help"
	c := newCluster(t)
	c.startRoot("")
	c.startNode("n1", onlyLoadavg)
	c.job("n1", "start", "7", "--name", name, "--user", user)
	c.awaitFreshRows("loadavg")

	listed := parseJSON[jobSummary](t, strobe(t, "jobs", "--data", c.store, "--format", "json"))[0]
	equal(t, "in JSON", []string{listed.Name, listed.User}, []string{name, user})
	for _, args := range [][]string{{"jobs", "--data", c.store}, {"score", "--data", c.store, "7"}} {
		table := strobe(t, args...)
		contains(t, table, `=1+1|<script>,"\n\x1b[2J`)
		lacks(t, table, "\x1b")
		inCSV := parseCSV(t, strobe(t, append(args, "--format", "csv")...))[0]
		equal(t, "in CSV", []string{inCSV["name"], inCSV["user"]}, []string{"'" + name, "'" + user})
	}
}

func TestOtherUsersMayNotStartJobs(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	c := newCluster(t)
	c.startRoot("")
	node := c.startNode("n1", onlyLoadavg)
	fails(t, unprivileged(command("strobe", "job", "start", "7", "--socket", c.socket("n1"))), 1, "user 65534 may not")
	node.stop()
	equal(t, "jobs", c.jobs(), nil)
}
