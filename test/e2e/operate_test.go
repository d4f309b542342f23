package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"strobe/internal/testenv"
)

func fetchText(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(data)
}

func awaitText(t *testing.T, url string, status int, part string) (body string) {
	t.Helper()
	eventually(t, part+" at "+url, func() bool {
		var got int
		got, body = fetchText(t, url)
		return got == status && strings.Contains(body, part)
	})
	return body
}

func checkWithPromtool(t *testing.T, text string) {
	t.Helper()
	promtool := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(text)
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

// manager stands in for systemd, and logs what it is told.
func manager(t *testing.T, cmd *exec.Cmd) *testenv.Log {
	path, log := filepath.Join(tempDir(t), "notify"), new(testenv.Log)
	conn, err := net.ListenPacket("unixgram", path)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+path, "WATCHDOG_USEC=2000000")
	go func() {
		for message := make([]byte, 4096); ; {
			n, _, err := conn.ReadFrom(message)
			if err != nil {
				return
			}
			fmt.Fprintf(log, "%s\n", message[:n])
		}
	}()
	return log
}

func TestNodeReloads(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.tree = fakeTree(t)
	c.startRoot("")
	relayAddress, web := reservePort(t), reservePort(t)
	relay := start(t, command("strobe", "aggregate", "--config",
		write(t, tempDir(t), "relay.toml", fmt.Sprintf("[aggregator]\nname = 'relay'\nlisten = %q\n[upstream]\naddresses = [%q]", relayAddress, c.listen))))
	path := c.nodeConfig("n1", "[sampling]\ninterval = '100ms'\nonly = ['loadavg', 'strobed']\n[samplers.strobed]\ninterval = '100ms'")
	cmd := command("strobed", "--config", path)
	told := manager(t, cmd)
	node := start(t, cmd)
	told.Await(t, "READY=1\nSTATUS=sampling n1 every 100ms\n")
	c.awaitFreshRows("loadavg")

	write(t, filepath.Dir(path), "conf.d/site.toml", "\n[sampling]\nintervall = '1s'")
	node.signal(syscall.SIGHUP)
	node.stderr.Await(t, "conf.d/site.toml:3: sampling.intervall: unknown key")
	told.Await(t, "the last reload was refused")
	c.awaitFreshRows("loadavg")

	write(t, filepath.Dir(path), "conf.d/site.toml", fmt.Sprintf(`upstream = {addresses = [%q], buffer = "1MiB"}
		http.listen = %q
		process = {cpus = "0", scheduling = "batch", nice = 19}
		[[host]]
		names = "n[1-4]"
		sampling.only = ["loadavg", "strobed", "meminfo"]`, relayAddress, web))
	node.signal(syscall.SIGHUP)
	told.Await(t, "restart for the changes to upstream.buffer")
	relay.stderr.Await(t, "node connected")
	c.awaitFreshRows("meminfo")
	awaitText(t, "http://"+web+"/metrics", 200, `strobe_meminfo_mem_available_bytes{node="n1"} 256000`)
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", node.cmd.Process.Pid))
	for _, thread := range threads {
		contains(t, read(t, thread+"/status"), "Cpus_allowed_list:\t0\n")
		stat := strings.Fields(read(t, thread+"/stat"))
		equal(t, "nice value and policy", stat[18]+" "+stat[40], "19 3")
	}
	told.Await(t, "WATCHDOG=1")
	node.stop()
	told.Await(t, "STOPPING=1")

	// Every tick has a row, but for those that the daemon says that it woke too late for. Its own row comes first
	// in a tick, and so counts only the ticks before it.
	rows, own := c.query("strobed"), c.query("loadavg")
	last := rows[len(rows)-1]
	end := instant(t, last["time"])
	ticks := int(end.Sub(instant(t, own[0]["time"])) / (100 * time.Millisecond))
	if lacking := ticks - len(c.query("loadavg", "--to", end.Add(-time.Millisecond).Format(time.RFC3339Nano))); lacking < 0 || float64(lacking) > number(t, last["missed_ticks"]) {
		t.Errorf("%d of %d ticks have no row, and %s were missed", lacking, ticks, last["missed_ticks"])
	}
	equal(t, "reloads", last["reloads"]+" "+last["reload_failed"]+" "+last["buffer_limit_bytes"], "1 0 33554432")
	equal(t, "gaps", len(c.query("gaps")), 0)
}

func TestAggregatorReloadsAndReportsOnItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	web, relayWeb, nodeWeb := reservePort(t), reservePort(t), reservePort(t)
	path := c.rootConfig(fmt.Sprintf("[http]\nlisten = %q\nopen_metrics = true", web))
	c.upstream = reservePort(t)
	start(t, command("strobe", "aggregate", "--config", write(t, tempDir(t), "relay.toml", fmt.Sprintf(
		"aggregator = {name = 'relay', listen = %q}\nupstream.addresses = [%q]\nhttp = {listen = %q, open_metrics = true}", c.upstream, c.listen, relayWeb))))
	c.startNode("n1", fmt.Sprintf("[sampling]\ninterval = '200ms'\n[http]\nlisten = %q", nodeWeb))
	awaitText(t, "http://"+relayWeb+"/healthz", 503, "no root has been reached")
	awaitText(t, "http://"+nodeWeb+"/healthz", 503, "no root has been reached")

	cmd := command("strobe", "aggregate", "--config", path)
	told := manager(t, cmd)
	root := start(t, cmd)
	told.Await(t, "READY=1")
	for _, address := range []string{web, relayWeb, nodeWeb} {
		awaitText(t, "http://"+address+"/healthz", 200, "ok")
		checkWithPromtool(t, awaitText(t, "http://"+address+"/metrics", 200, `strobe_cpu_user_seconds_total{node="n1",name="all"} `))
	}
	awaitText(t, "http://"+web+"/metrics", 200, "strobe_aggregator_connected_nodes{")

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	write(t, filepath.Dir(path), "aggregate.conf.d/a.toml", fmt.Sprintf("aggregator.listen = %q", taken.Addr()))
	root.signal(syscall.SIGHUP)
	told.Await(t, "address already in use")
	c.awaitFreshRows("loadavg")

	write(t, filepath.Dir(path), "aggregate.conf.d/a.toml", "store.flush_interval = '2s'\n[[reduce]]\nname = 'free'\nset = 'meminfo'\nwindow = '1s'\nby = 'cluster'\nops = ['max', 'sum']\nmetrics = ['mem_available_bytes']")
	root.signal(syscall.SIGHUP)
	root.stderr.Await(t, "msg=reloaded")
	checkWithPromtool(t, awaitText(t, "http://"+web+"/metrics", 200, `strobe_free_mem_available_sum_bytes{node="all"} `))
	awaitText(t, "http://"+web+"/metrics", 200, `strobe_aggregator_connected{node="relay"} 1`)
	eventually(t, "the relay's report in the store", func() bool { return len(c.query("aggregator", "--node", "relay")) > 0 })
	told.Await(t, "WATCHDOG=1")
	root.stop()
	equal(t, "gaps", len(c.query("gaps")), 0)
	equal(t, "first row of the node", c.query("strobed")[0]["lost_rows"], "0")
}

func TestHostNameSetLateInBoot(t *testing.T) {
	t.Parallel()
	testenv.Root(t)
	c := newCluster(t)
	c.useNewKey()
	c.startRoot("")
	// An address that is not loopback by its looks, and leads here all the same.
	upstream := strings.Replace(c.listen, "127.0.0.1", "0.0.0.0", 1)
	path := write(t, tempDir(t), "node.toml", fmt.Sprintf("node = {socket = '', state_dir = ''}\nupstream.addresses = [%q]\n%s%s"+
		"[[host]]\nnames = 'n0[01-16]'\nsampling.only = ['meminfo']", upstream, c.security, onlyLoadavg))
	cmd := shell(`echo localhost >/proc/sys/kernel/hostname; exec 3<&0
		(read -r name <&3; echo "$name" >/proc/sys/kernel/hostname) & exec strobed --config "$1"`, path)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUTS
	input, err := cmd.StdinPipe()
	check(t, err)
	node := start(t, cmd)
	node.stderr.Await(t, "waiting for the host to get a name")
	fmt.Fprintln(input, "n007.cluster")
	c.awaitFreshRows("meminfo", "--node", "n007")
	equal(t, "rows under the first name", len(c.query("loadavg")), 0)
}

func TestNodeThatCannotStartOverKeepsItsName(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.startRoot("")
	path := c.nodeConfig("n1", onlyLoadavg)
	cmd := command("strobed", "--config", path)
	told := manager(t, cmd)
	node := start(t, cmd)
	told.Await(t, "READY=1")

	write(t, filepath.Dir(path), "conf.d/a.toml", fmt.Sprintf("node.name = 'n2'\nhttp.listen = %q", c.listen))
	node.signal(syscall.SIGHUP)
	told.Await(t, "sampling n1 every 50ms; the last reload was refused: http.listen")
	c.awaitFreshRows("loadavg", "--node", "n1")

	write(t, filepath.Dir(path), "conf.d/a.toml", "node.name = 'n2'")
	node.signal(syscall.SIGHUP)
	told.Await(t, "sampling n2 every 50ms\n")
	c.awaitFreshRows("loadavg", "--node", "n2")
	node.stop()
	equal(t, "gaps", len(c.query("gaps")), 0)
}

func TestCheckOpensTheCertificate(t *testing.T) {
	t.Parallel()
	path := write(t, tempDir(t), "root.toml", "[http]\nlisten = '127.0.0.1:0'\ncert = 'absent.crt'\nkey = 'absent.key'")
	output, err := command("strobe", "aggregate", "--check", "--config", path).CombinedOutput()
	equal(t, "refused", err != nil, true)
	contains(t, string(output), "root.toml:3: http.cert: cannot be used with its key: open absent.crt: no such file")
}

func TestRefusedSamplesAreCounted(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "too old", http.StatusBadRequest) }))
	defer receiver.Close()
	c, web := newCluster(t), reservePort(t)
	c.startRoot(fmt.Sprintf("[[store.remote_write]]\nurl = %q\nsets = ['loadavg']\n[http]\nlisten = %q", receiver.URL, web))
	c.startNode("n1", onlyLoadavg)
	counted := regexp.MustCompile(`strobe_aggregator_outputs_dropped_samples_total\{[^}]*name="remote_write"\} [1-9]`)
	eventually(t, "dropped samples on /metrics", func() bool {
		_, body := fetchText(t, "http://"+web+"/metrics")
		return counted.MatchString(body)
	})
}
