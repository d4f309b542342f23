package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/internal/testenv"
)

type firing struct {
	Policy, Time, Node, Message string
	Job                         string `json:"job_id"`
	Values                      map[string]float64
}

// setAvailable changes the fake node's memory in place, as the daemon keeps the file open.
func setAvailable(t *testing.T, tree string, kB int) {
	file, err := os.OpenFile(filepath.Join(tree, "proc/meminfo"), os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	_, err = fmt.Fprintf(file, "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: %3d kB\n", kB)
	check(t, err)
}

func TestPoliciesActOnARootAndARelay(t *testing.T) {
	t.Parallel()
	var posted testenv.Log
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&posted, "%s\n", body)
	}))
	defer hook.Close()
	c := newCluster(t)
	c.tree = fakeTree(t)
	ran := filepath.Join(c.dir, "ran")
	const low = "set = 'meminfo'\nwhen = 'mem_available_bytes < 0.1 * mem_total_bytes'\nfor = '400ms'\nnodes = 'n1'\n"
	rootFile := c.rootConfig(fmt.Sprintf(`[[reduce]]
		name = 'by_job'
		set = 'meminfo'
		window = '1s'
		by = 'job'
		ops = ['max']
		[[policy]]
		name = 'low'
		%swebhook = %q
		command = ['/bin/sh', '-c', 'echo "$STROBE_NODE $STROBE_JOB_ID" >"$0.part"; mv "$0.part" "$0"', %q]
		[[policy]]
		name = 'job_low'
		set = 'by_job'
		when = 'mem_available_bytes_max < 100000'
		boost = {sets = ['loadavg'], interval = '10ms', for = '1h'}`, low, hook.URL, ran))
	root := start(t, command("strobe", "aggregate", "--config", rootFile))
	c.upstream = reservePort(t)
	start(t, command("strobe", "aggregate", "--config", write(t, tempDir(t), "relay.toml", fmt.Sprintf(
		"aggregator = {name = 'relay', listen = %q}\nupstream.addresses = [%q]\n[[policy]]\nname = 'low_at_relay'\n%s", c.upstream, c.listen, low))))
	const sampling = "[sampling]\ninterval = '200ms'\nonly = ['meminfo', 'loadavg']\n[boost]\nshortest_interval = '50ms'\nlongest_duration = '2s'"
	c.startNode("n1", sampling)
	c.startNode("n2", sampling)
	c.job("n1", "start", "7")
	c.awaitFreshRows("meminfo", "--node", "n1")
	equal(t, "calls before the condition holds", posted.String(), "")

	setAvailable(t, c.tree, 50)
	posted.Await(t, "\n")
	live := parseJSON[firing](t, posted.String())
	equal(t, "the call", live, []firing{{
		Policy: "low", Time: live[0].Time, Node: "n1", Job: "7", Values: map[string]float64{"mem_available_bytes": 51200, "mem_total_bytes": 1024000},
		Message: live[0].Message,
	}})
	contains(t, live[0].Message, "mem_available_bytes < 0.1 * mem_total_bytes for ", ": mem_available_bytes = 51200, ")
	eventually(t, "the command", func() bool { _, err := os.Stat(ran); return err == nil })
	equal(t, "what the command saw", read(t, ran), "n1 7\n")
	root.stderr.Await(t, `msg="a policy fired" policy=job_low node=all`)
	root.stderr.Await(t, `msg="a policy fired" policy=low node=n1`)

	var events []string
	eventually(t, "three events", func() bool {
		events = columns(c.query("events"), "node", "instance", "job_id")
		return len(events) >= 3
	})
	equal(t, "events", events, []string{"all job_low/7 7", "n1 low 7", "n1 low_at_relay 7"})

	// The node takes the request only as far as its bounds go, and then returns to its own pace.
	offBeat := func(node string) (ticks []time.Time) {
		for _, r := range c.query("loadavg", "--node", node) {
			if at := instant(t, r["time"]); at.UnixMilli()%200 != 0 {
				ticks = append(ticks, at)
			}
		}
		return ticks
	}
	eventually(t, "faster rows", func() bool { return len(offBeat("n1")) > 0 })
	eventually(t, "their end", func() bool {
		return len(c.query("loadavg", "--node", "n1", "--from", offBeat("n1")[0].Add(3*time.Second).UTC().Format(time.RFC3339Nano))) > 0
	})
	fast := offBeat("n1")
	if fast[len(fast)-1].Sub(fast[0]) > 2*time.Second || slices.ContainsFunc(fast, func(at time.Time) bool { return at.UnixMilli()%50 != 0 }) || len(offBeat("n2")) > 0 {
		t.Errorf("boosted ticks: %v on n1, %v on n2", fast, offBeat("n2"))
	}

	equal(t, "a dry run", parseJSON[firing](t, strobe(t, "policy", "dry-run", "--config", rootFile, "--data", c.store, "--policy", "low", "--format", "json")), live)
	equal(t, "calls in all", posted.Count("\n"), 1)
	misspelt := write(t, tempDir(t), "p.toml", "[[policy]]\nname = 'p'\n"+strings.Replace(low, "mem_total", "memtotal", 1))
	fails(t, command("strobe", "policy", "dry-run", "--config", misspelt, "--data", c.store), 1, `no metric "memtotal_bytes"; the nearest is "mem_total_bytes"`)
}
