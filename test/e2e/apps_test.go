package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"strobe/client"
	"strobe/internal/testenv"
	"strobe/test/clientlib"
)

func appSource(name string) string { return filepath.Join("testdata", "apps", name) }

// publishing points a command at a socket.
func publishing(cmd *exec.Cmd, socket string, env ...string) *exec.Cmd {
	cmd.Env = append(append(cmd.Environ(), "STROBE_SOCKET="+socket), env...)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	return cmd
}

// lastAppRows returns each series' last row.
func lastAppRows(t *testing.T, store string) map[string]row {
	last := map[string]row{}
	for _, r := range query(t, store, "app") {
		last[r["instance"]] = r
	}
	return last
}

// hasAppValues checks lines of the form "instance column value".
func hasAppValues(t *testing.T, last map[string]row, lines ...string) {
	t.Helper()
	for _, line := range lines {
		fields := append(strings.Fields(line), "")
		if last[fields[0]] == nil {
			t.Errorf("there is no series %s", fields[0])
		} else if got := last[fields[0]][fields[1]]; got != fields[2] {
			t.Errorf("%s has %s %q, want %q", fields[0], fields[1], got, fields[2])
		}
	}
}

// runPublisher runs a command under strobe run.
func runPublisher(t *testing.T, cmd *exec.Cmd, flags ...string) (*process, map[string]row) {
	store := filepath.Join(tempDir(t), "store")
	run := command("strobe", append(append([]string{"run", "--data", store, "--job", "j"}, flags...), append([]string{"--"}, cmd.Args...)...)...)
	run.Env = append(cmd.Environ(), "PMI_RANK=3")
	return start(t, run).expect(0), lastAppRows(t, store)
}

func checkPublished(t *testing.T, last map[string]row) {
	t.Helper()
	equal(t, "series", len(last), 107)
	hasAppValues(t, last,
		"steps{level=2,rank=3,solver=cg} count 10000", "steps{level=2,rank=3,solver=cg} value", "solve{rank=3} calls 20000",
		"residual{rank=3} value 0.0000015", "io{rank=9} duration_ns 250000000", "many{i=99,rank=3} value 99",
		"phase{name=set_up,rank=3} calls 1", "phase{name=solve,rank=3} calls 1", "phase{name=solve,rank=3} value 0",
		"forks{rank=3} count 111", "forks{rank=3} job_id j")
	if spent := number(t, last["solve{rank=3}"]["duration_ns"]); spent <= 0 || spent > 4*number(t, last["phase{name=solve,rank=3}"]["duration_ns"]) {
		t.Errorf("four threads spent %v ns in a phase of %s", spent, last["phase{name=solve,rank=3}"]["duration_ns"])
	}
}

func TestClientC(t *testing.T) {
	t.Parallel()
	library := clientlib.Build(t, clientlib.Sanitized, "libstrobe.a")
	for name, cmd := range map[string]*exec.Cmd{
		"C":       exec.Command(library.Compile(t, "cc", "-std=c11", "-Wpedantic", "-D_POSIX_C_SOURCE=200809L", appSource("publisher.c")), "fork"),
		"C++":     exec.Command(library.Compile(t, "c++", "-Wpedantic", "-xc++", appSource("publisher.c"), "-xnone"), "fork"),
		"threads": exec.Command("setarch", "-R", clientlib.Build(t, clientlib.Threads, "libstrobe.a").Compile(t, "cc", appSource("publisher.c"))),
	} {
		t.Run(name, func(t *testing.T) {
			p, last := runPublisher(t, cmd)
			checkPublished(t, last)
			contains(t, p.stderr.String(), "may have 192 bytes")
			alone := start(t, publishing(cmd, filepath.Join(tempDir(t), "none"))).expect(0)
			equal(t, "lines of complaint with no daemon", strings.Count(alone.stderr.String(), "\n"), 1)
		})
	}
}

func TestClientFortranThroughPkgConfig(t *testing.T) {
	t.Parallel()
	prefix := tempDir(t)
	clientlib.Run(t, "make", "-C", clientlib.Source(t, "client/c"), "install", "PREFIX="+prefix, "BUILD="+prefix+"/build", "CFLAGS=-O0 -Werror")
	flags := strings.Fields(clientlib.Run(t, "pkg-config", "--cflags", "--libs", prefix+"/lib/pkgconfig/strobe.pc"))
	clientlib.Run(t, "gfortran", append([]string{
		"-std=f2008", "-Wall", "-Wextra", "-Werror", "-fcheck=all", "-J", prefix, "-o", prefix + "/program", "-Wl,-rpath," + prefix + "/lib",
		prefix + "/include/strobe.f90", appSource("publisher.f90"),
	}, flags...)...)
	_, last := runPublisher(t, exec.Command(prefix+"/program"))
	hasAppValues(t, last, "steps{rank=5,solver=cg} count 2", "solve{rank=5} calls 2", "phase{name=solve,rank=5} calls 1")
	var info syscall.Sysinfo_t
	check(t, syscall.Sysinfo(&info))
	equal(t, "memory on the blackboard", number(t, last["total{rank=5}"]["value"]), float64(info.Totalram)*float64(info.Unit))
}

func TestClientPythonInstalledWithPip(t *testing.T) {
	t.Parallel()
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import setuptools, wheel, pip").Run() != nil {
		testenv.Missing(t, "pip, setuptools and wheel for "+python)
	}
	source, site := tempDir(t), tempDir(t)
	check(t, os.CopyFS(source, os.DirFS(filepath.Dir(clientlib.Source(t, "client/python/strobe")))))
	clientlib.Run(t, python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check", "--target", site, source)
	equal(t, "py.typed", read(t, filepath.Join(site, "strobe", "py.typed")), "")

	cmd := exec.Command(python, "-S", appSource("publisher.py"))
	cmd.Env = append(os.Environ(), "PYTHONPATH="+site)
	p, last := runPublisher(t, cmd)
	checkPublished(t, last)
	contains(t, p.stderr.String(), "may have 192 bytes")
}

func TestClientPythonLeavesReusedDescriptorsAlone(t *testing.T) {
	t.Parallel()
	_, last := runPublisher(t, clientlib.Python(t, appSource("closer.py")))
	hasAppValues(t, last, "before{rank=3} count 1", "after{rank=3} count 1")
}

func TestClientGo(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	root, node := c.startRoot(""), c.startNode("n1", onlyLoadavg)
	c.job("n1", "start", "j")
	var complaints testenv.Log
	app := client.New(client.Options{Socket: c.socket("n1"), Rank: new(3), OnError: func(err error) { _, _ = io.WriteString(&complaints, err.Error()) }})
	app.Phase("set,up")
	app.Gauge("residual", nil).Set(1.5e-6)
	app.Timer("io", client.Tags{"rank": "9"}).Record(250 * time.Millisecond)
	for i := range 100 {
		app.Gauge("many", client.Tags{"i": strconv.Itoa(i)}).Set(float64(i))
	}
	app.Gauge(strings.Repeat("x", 299), nil).Set(1)
	app.Phase("solve")
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			steps, solve := app.Counter("steps", client.Tags{"solver": "cg", "level": "2"}), app.Timer("solve", nil)
			for range 5000 {
				solve.Start()
				steps.Add(0.5)
				solve.Stop()
			}
			steps.Add(-1)
		})
	}
	workers.Wait()
	app.Phase("")
	forks := app.Counter("forks", nil)
	forks.Add(111)
	app.Close()
	c.awaitAppValue("forks{rank=3}", "count", "111")
	forks.Add(1)
	node.stop()
	root.stop()
	checkPublished(t, lastAppRows(t, c.store))
	contains(t, complaints.String(), "may have 192 bytes")
}

func (c *cluster) awaitAppValue(instance, column, want string) {
	c.t.Helper()
	eventually(c.t, instance+" to have "+column+" "+want, func() bool {
		// The query fails until the store has the set.
		output, err := command("strobe", "query", "--data", c.store, "--set", "app", "--format", "csv").Output()
		return err == nil && slices.Contains(columns(parseCSV(c.t, string(output)), "instance", column), instance+" "+want)
	})
}

func TestClientsOutliveTheDaemon(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("")
	var programs []*process
	var inputs []io.Writer
	for _, cmd := range []*exec.Cmd{
		exec.Command(clientlib.Build(t, clientlib.Sanitized, "libstrobe.a").Compile(t, "cc", appSource("lines.c"))),
		clientlib.Python(t, appSource("lines.py")),
	} {
		p, input := startWithInput(t, publishing(cmd, c.socket("n1")))
		p.stdout.Await(t, "ready")
		programs, inputs = append(programs, p), append(inputs, input.(io.Writer))
	}
	app := client.New(client.Options{Socket: c.socket("n1")})
	defer app.Close()
	lines := app.Counter("lines", client.Tags{"language": "go"})

	for _, total := range []string{"1", "2"} {
		lines.Add(1)
		_, err := io.WriteString(io.MultiWriter(inputs...), "\n")
		check(t, err)
		node := c.startNode("n1", onlyLoadavg)
		for _, language := range []string{"c", "python", "go"} {
			c.awaitAppValue("lines{language="+language+"}", "count", total)
		}
		node.kill()
	}
	for i, p := range programs {
		check(t, inputs[i].(io.Closer).Close())
		equal(t, "complaints", p.expect(0).stderr.Count(`"not valid" is dropped: name`), 1)
	}
	if slices.Contains(columns(c.query("app"), "count"), "0") {
		t.Error("a counter that was under way started from zero")
	}
}
