package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strobe/client"
	"strobe/internal/testenv"
	"strobe/test/clientlib"
)

func TestPublishFromScripts(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	c := newCluster(t)
	root := c.startRoot("")
	node := c.startNode("n1", onlyLoadavg+"[apps]\nseries_per_user = 4\n")
	c.job("n1", "start", "7")
	socket := c.socket("n1")
	start(t, publishing(shell(`strobe publish --phase stage --tag b=2 --tag 'a=x y' 'level= 1.5D-3'
		for i in 1 2 3; do strobe publish files+=2 || exit; done`), socket)).expect(0)
	start(t, unprivileged(command("strobe", "publish", "--socket", socket, "files+=100"))).expect(0)
	fails(t, command("strobe", "publish", "--socket", socket, "a+=1", "b+=1", "c+=1", "d+=1", "e+=1"), 1, `"e" is dropped`, "series_per_user")
	c.awaitAppValue("files{_owner=65534/7}", "count", "100")
	c.job("n1", "end", "7")
	c.awaitAppValue("phase{a=x y,b=2,name=stage}", "calls", "1")
	node.stop()
	root.stop()

	last := lastAppRows(t, c.store)
	hasAppValues(t, last, "files count 6", "files user root", "files job_id 7", "files{_owner=65534/7} user nobody")
	equal(t, "gauge", last["level{a=x y,b=2}"]["value"], "0.0015")
	for _, r := range c.query("app") {
		if r["instance"] == "files" {
			equal(t, "first count", r["count"], "0")
			break
		}
	}
}

func TestPublishRefusesBadInput(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(tempDir(t), "none")
	for args, why := range map[string]string{
		"":                              "expected 1 to",
		"x":                             "expected NAME=VALUE",
		"x=":                            "finite decimal",
		"x=1,5":                         "finite decimal",
		"x=nan":                         "finite decimal",
		"x+=-1":                         "cannot go down",
		"1x=1":                          "must start with a letter",
		"phase=1":                       "use --phase",
		"--tag a=b,c=d x=1":             "none of { } , =",
		"--tag a=1 --tag a=2 x=1":       "twice",
		"--phase a --end-phase":         "can't be used together",
		strings.Repeat("x", 193) + "=1": "192 bytes",
	} {
		fails(t, command("strobe", append([]string{"publish", "--socket", socket}, strings.Fields(args)...)...), 2, why)
	}
	fails(t, command("strobe", "publish", "--socket", socket, "x=1"), 1, "cannot reach strobed", socket)
}

func TestApplicationMetricsAreReduced(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("[[reduce]]\nname = 'steps'\nset = 'app'\nmetrics = ['value']\nwindow = '1s'\nby = 'cluster'\nacross = ['rank']\nops = ['sum']\n")
	for i, name := range []string{"n1", "n2"} {
		c.startNode(name, onlyLoadavg)
		app := client.New(client.Options{Socket: c.socket(name), Rank: new(i)})
		defer app.Close()
		app.Gauge("cells", nil).Set(float64(i + 1))
		app.Gauge("cells", client.Tags{"rank": fmt.Sprint(i + 2)}).Set(10)
	}
	eventually(t, "the sum over the ranks of both nodes", func() bool {
		output, _ := command("strobe", "query", "--data", c.store, "--set", "steps", "--metrics", "value_sum", "--format", "csv").Output()
		return strings.Contains(string(output), ",23\n")
	})
}

func TestBlackboardConfiguration(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for more, why := range map[string]string{
		"[blackboard]\nsets = ['job']":         "every user can read",
		"[blackboard]\nsets = ['app']":         "every user can read",
		"[blackboard]\nsets = ['lustre_jobs']": "every user can read",
		"[blackboard]\nsets = ['rpal']":        `the nearest is "rapl"`,
		"[blackboard]\npath = 'board'":         "absolute",
		"[apps]\nseries_per_user = 0":          "from 1 to 32768",
	} {
		fails(t, command("strobed", "--check", "--config", c.nodeConfig("n1", more)), 1, why)
	}
	c.startRoot("")
	node := c.startNode("n1", onlyLoadavg+"[blackboard]\npath = '"+write(t, tempDir(t), "file", "")+"/board'\n")
	contains(t, node.stderr.String(), "there is no blackboard")
	c.awaitFreshRows("loadavg")
}

func TestUsersReachTheDaemonWhateverItsUmask(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	dir := tempDir(t)
	socket, board := filepath.Join(dir, "a/b/socket"), filepath.Join(dir, "c/board")
	config := write(t, dir, "node.toml", fmt.Sprintf("node = { state_dir = '', socket = %q }\nblackboard.path = %q\nupstream.addresses = [%q]\n%s",
		socket, board, reservePort(t), onlyLoadavg))
	start(t, shell(`umask 077; exec strobed --config "$1"`, config)).stderr.Await(t, "msg=sampling")
	start(t, unprivileged(shell(`strobe publish --socket "$1" x=1 && grep -q STROBEBB "$2"`, socket, board))).expect(0)
}

func TestExampleAdaptsItsThreads(t *testing.T) {
	t.Parallel()
	example := clientlib.Build(t, clientlib.Plain, "libstrobe.a").Compile(t, "cc", "-fopenmp", clientlib.Source(t, "examples/adapt")+"/adapt.c")
	c := newCluster(t)
	c.tree = fakeTree(t)
	// The file keeps its length, as the daemon may read it at any moment.
	load := func(runnable string) {
		file, err := os.OpenFile(filepath.Join(c.tree, "proc/stat"), os.O_WRONLY|os.O_CREATE, 0o644)
		check(t, err)
		defer file.Close()
		_, err = file.WriteString("cpu  1 0 1 1 0 0 0 0 0 0\ncpu0 1 0 1 1 0 0 0 0 0 0\ncpu1 1 0 1 1 0 0 0 0 0 0\nprocs_running " + runnable + "\n")
		check(t, err)
	}
	load("9")
	c.startRoot("")
	c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['cpu']\n")
	// It needs no privilege, neither to read nor to publish.
	check(t, os.Rename(example, filepath.Join(c.dir, "adapt")))
	p := start(t, unprivileged(publishing(exec.Command(filepath.Join(c.dir, "adapt"), "60"), c.socket("n1"), "OMP_NUM_THREADS=2", "OMP_WAIT_POLICY=passive")))
	p.stdout.Await(t, "threads 1")
	before := p.stdout.Count("threads 2")
	load("1")
	eventually(t, "a second thread", func() bool { return p.stdout.Count("threads 2") > before })
	p.kill()
	c.awaitAppValue("phase{name=solve}", "calls", "0")
}

func TestPublishersCannotKeepAJobFromStarting(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	c := newCluster(t)
	c.startRoot("")
	c.startNode("n1", onlyLoadavg+"[apps]\nprocesses_per_user = 1\n")
	app := client.New(client.Options{Socket: c.socket("n1")})
	defer app.Close()
	app.Gauge("first", nil).Set(1)
	c.awaitAppValue("first", "value", "1")
	fails(t, command("strobe", "publish", "--socket", c.socket("n1"), "x=1"), 1, "a user may have 1 connected processes")
	start(t, unprivileged(command("strobe", "publish", "--socket", c.socket("n1"), "x=2"))).expect(0)
	c.job("n1", "start", "7")
	c.awaitAppValue("x", "value", "2")
	hasAppValues(t, lastAppRows(t, c.store), "first job_id")
}
