package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const watchedSampling = "[sampling]\ninterval = '100ms'\nonly = ['cpu', 'loadavg']\n"

// watchedRoot serves HTTP, and reduces by job.
func watchedRoot(address string) string {
	return fmt.Sprintf("[http]\nlisten = %q\nmunge = false\n"+
		"[[reduce]]\nname = 'job_cpu'\nset = 'cpu'\nwindow = '1s'\nby = 'job'\ninstances = ['all']\nmetrics = ['user_ms']\nops = ['mean']\n", address)
}

// as returns what prepares the commands of a user, and their token.
func (c *cluster) as(address, user string, flags ...string) (func(...string) *exec.Cmd, string) {
	secret := strings.TrimSpace(strobe(c.t, append([]string{"token", "create", "--data", c.store, "--user", user}, flags...)...))
	return func(args ...string) *exec.Cmd {
		return withVariables(command("strobe", args...), "STROBE_CLIENT_CONFIG=/dev/null", "STROBE_SERVER=http://"+address, "STROBE_TOKEN="+secret)
	}, secret
}

func awaitMoreLines(t *testing.T, p *process, part string, more int) {
	t.Helper()
	want := strings.Count(p.stdout.String(), part) + more
	eventually(t, "more lines with "+part, func() bool { return strings.Count(p.stdout.String(), part) >= want || !p.running() })
}

func TestAUserWatchesTheirJobAcrossARestart(t *testing.T) {
	t.Parallel()
	c, address := newCluster(t), reservePort(t)
	root := c.startRoot(watchedRoot(address))
	for _, node := range []string{"n1", "n2", "n3"} {
		c.startNode(node, watchedSampling)
	}
	alice, _ := c.as(address, "alice")
	// These begin before the root has heard of the job.
	watch := []string{"watch", "--job", "4211", "--wait", "1m", "--format", "csv", "--set"}
	raw, reduced := start(t, alice(append(watch, "loadavg")...)), start(t, alice(append(watch, "job_cpu")...))
	direct := start(t, command("strobe", append(watch, "loadavg", "--data", c.store, "--node", "n2*")...))
	for _, p := range []*process{raw, reduced, direct} {
		p.stderr.Await(t, "waiting up to 1 min for job 4211")
	}
	c.job("n3", "start", "4212", "--user", "bob")
	c.job("n1", "start", "4211", "--user", "alice")
	c.job("n2", "start", "4211", "--user", "alice")
	awaitMoreLines(t, raw, ",n2,", 3)
	awaitMoreLines(t, reduced, ",all,", 1)

	one := parseJSON[map[string]any](t, start(t, alice("watch", "--set", "job_cpu", "--job", "4211", "--count", "1", "--format", "json")).expect(0).stdout.String())
	if len(one) != 1 || one[0]["job_id"] != "4211" || one[0]["user_ms_mean"] == nil {
		t.Errorf("one reading is %v", one)
	}
	fails(t, alice("watch", "--set", "loadavg"), 1, "only staff")
	fails(t, alice("watch", "--set", "loadavg", "--job", "4212", "--wait", "0s"), 1, "there is no job 4212")
	fails(t, alice("watch", "--set", "loadav", "--job", "4211", "--wait", "0s"), 1, `the nearest is "loadavg"`)
	fails(t, alice("watch", "--set", "cpu", "--job", "4211", "--metrics", "user"), 1, `the nearest is "user_ms"`)
	fails(t, alice("watch", "--set", "cpu", "--count", "0"), 2, "at least 1")

	root.kill()
	raw.stderr.Await(t, "trying again")
	root = c.startRoot(watchedRoot(address))
	awaitMoreLines(t, raw, ",n1,", 20)
	root.stop()
	c.startRoot(watchedRoot(address))
	awaitMoreLines(t, reduced, ",all,", 2)
	c.job("n1", "end", "4211")
	c.job("n2", "end", "4211")

	sorted := func(rows []row, names ...string) []string {
		return slices.Sorted(slices.Values(columns(rows, names...)))
	}
	printed := func(p *process) []row {
		contains(t, p.expect(0).stderr.String(), "job 4211 has ended")
		return parseCSV(t, p.stdout.String())
	}
	keys := []string{"node", "time", "job_id", "offset_us"}
	equal(t, "rows", sorted(printed(raw), keys...), sorted(c.query("loadavg", "--job", "4211"), keys...))
	equal(t, "rows from the directory", sorted(printed(direct), keys...), sorted(c.query("loadavg", "--job", "4211", "--node", "n2"), keys...))
	windows := printed(reduced)
	stored := slices.DeleteFunc(c.query("job_cpu"), func(r row) bool { return r["job_id"] != "4211" })
	equal(t, "windows", columns(windows, keys...), sorted(stored, keys...))
	fails(t, alice("watch", "--set", "job_cpu", "--job", "4211", "--count", "1"), 1, "has ended")
}

func TestWatchedRatesAndARevokedToken(t *testing.T) {
	t.Parallel()
	c, address := newCluster(t), reservePort(t)
	c.startRoot("")
	c.startNode("n1", watchedSampling)
	c.awaitFreshRows("cpu")
	server := start(t, command("strobe", "serve", "--data", c.store, "--listen", address))
	server.stdout.Await(t, "\n")
	sam, secret := c.as(address, "sam", "--role", "staff")
	flags := []string{"--instance", "all", "--metrics", "idle_ms,user_ms", "--rate"}
	rates := parseCSV(t, start(t, sam(append([]string{"watch", "--set", "cpu", "--count", "3", "--format", "csv"}, flags...)...)).expect(0).stdout.String())
	equal(t, "rates", rates, c.query("cpu", append(flags, "--from", rates[0]["time"])...)[:3])

	table := start(t, sam(append([]string{"watch", "--set", "cpu"}, flags...)...))
	table.stdout.Await(t, "user_ms/s")
	table.stop()
	revoked := start(t, sam("watch", "--set", "loadavg"))
	revoked.stdout.Await(t, "n1")
	strobe(t, "token", "revoke", "--data", c.store, strings.Split(secret, "_")[1])
	contains(t, revoked.expect(1).stderr.String(), "revoked")
}

func TestIngestGoesOnUnderQueries(t *testing.T) {
	t.Parallel()
	c, address := newCluster(t), reservePort(t)
	c.startRoot(watchedRoot(address))
	c.startNode("n1", watchedSampling)
	c.awaitFreshRows("cpu")
	var answered atomic.Int64
	var stop atomic.Bool
	var clients sync.WaitGroup
	for _, user := range []string{"sam", "sue"} {
		_, secret := c.as(address, user, "--role", "staff")
		ask := func(target string) *http.Response {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/api/v1/"+target, nil)
			request.Header.Set("Authorization", "Bearer "+secret)
			response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
			if err != nil || response.StatusCode != http.StatusOK {
				t.Errorf("%s: %v, %v", target, response, err)
				return &http.Response{Body: http.NoBody}
			}
			return response
		}
		for range 8 {
			// Nobody reads these.
			defer ask("watch?set=cpu&from=2020-01-01T00:00:00Z").Body.Close()
			clients.Go(func() {
				for ; !stop.Load(); answered.Add(1) {
					body := ask("rows?set=cpu").Body
					_, _ = io.Copy(io.Discard, body)
					body.Close()
				}
			})
		}
	}
	defer clients.Wait()
	defer stop.Store(true)
	before := answered.Load()
	c.awaitFreshRows("loadavg")
	eventually(t, "answers meanwhile", func() bool { return answered.Load() > before })
	equal(t, "gaps", len(c.files("csv", "gaps")), 0)
}
