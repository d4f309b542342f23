package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// traffic has a null, a reset and a job, across midnight.
const traffic = `time,node,instance,job_id,offset_us,rx_bytes,tx_bytes
2026-01-30T23:59:50.000Z,n1,eth0,,0,100,1
2026-01-31T00:00:00.000Z,n1,eth0,7,0,200,2
2026-01-31T00:00:10.000Z,n1,eth0,7,0,,3
2026-01-31T00:00:20.000Z,n1,eth0,7,0,800,4
2026-01-31T00:00:30.000Z,n1,eth0,,0,5,5
2026-01-31T00:00:00.000Z,n1,lo,7,0,1,6
2026-01-31T00:00:00.000Z,n2,eth0,,0,18446744073709551615,7
`

func importCSV(t *testing.T, store, set, content string, flags ...string) string {
	t.Helper()
	return strobe(t, append([]string{"import", "csv", "--data", store, "--set", set, write(t, tempDir(t), "rows.csv", content)}, flags...)...)
}

func storeWith(t *testing.T, set, content string) string {
	t.Helper()
	store := filepath.Join(tempDir(t), "store")
	importCSV(t, store, set, content)
	return store
}

func TestQueryFilters(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "netdev", traffic)
	for flags, want := range map[string]string{
		"":                                  "1 2 3 4 5 6 7",
		"--node n2":                         "7",
		"--node n2,n1 --instance lo":        "6",
		"--node n3":                         "",
		"--job 7":                           "2 3 4 6",
		"--job 7 --node n2":                 "",
		"--job 7 --to 2026-01-31T00:00:10Z": "2 3 6",
		"--from 2026-01-31T00:00:10Z --to 2026-01-31T01:00:20+01:00": "3 4",
		"--to 2026-01-31 --node n1":                                  "1 2 6",
		"--from 1769817630":                                          "5",
		"--to 0":                                                     "",
	} {
		equal(t, "rows of "+flags, strings.Join(columns(query(t, store, "netdev", strings.Fields(flags)...), "tx_bytes"), " "), want)
	}

	recent := storeWith(t, "x", fmt.Sprintf("time,node,age_hours\n%d,n1,3\n%d,n1,1\n", time.Now().Unix()-3*3600, time.Now().Unix()-3600))
	equal(t, "rows of the last two hours", columns(query(t, recent, "x", "--from", "-2h", "--to", "now"), "age_hours"), []string{"1"})
}

func TestQueryRates(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "netdev", traffic)
	rates := func(flags ...string) []string {
		return columns(query(t, store, "netdev", append(flags, "--rate", "--node", "n1", "--instance", "eth0")...), "rx_bytes")
	}
	equal(t, "rates", rates(), []string{"", "10", "", "30", ""})
	equal(t, "rates of a job", rates("--job", "7"), []string{"10", "", "30"})
	equal(t, "rates from a time", rates("--from", "2026-01-31T00:00:20Z"), []string{"30", ""})
}

func TestQueryFormats(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "netdev", traffic)
	args := []string{"query", "--data", store, "--set", "netdev"}
	equal(t, "CSV", strobe(t, append(args, "--format", "csv")...), traffic)
	args = append(args, "--node", "n2", "--metrics", "tx_bytes,rx_bytes")
	equal(t, "JSON", strobe(t, append(args, "--format", "json")...),
		`{"time":"2026-01-31T00:00:00.000Z","node":"n2","instance":"eth0","job_id":null,"offset_us":0,"tx_bytes":7,"rx_bytes":18446744073709551615}`+"\n")
	equal(t, "table", strobe(t, args...), ""+
		"time                      node  instance  job_id  offset_us  tx_bytes              rx_bytes\n"+
		"2026-01-31T00:00:00.000Z  n2    eth0      -               0         7  18446744073709551615\n")
}

func TestQuerySaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "netdev", traffic)
	for flags, reason := range map[string]string{
		"--set netdevs":                      `the nearest is "netdev"`,
		"--set netdev --metrics rx_byte":     `the nearest is "rx_bytes"`,
		"--set netdev --job 8":               "there is no job 8",
		"--set netdev --job 7@yesterday":     "the start of job 7",
		"--set netdev --data " + t.TempDir(): "holds no Strobe store",
	} {
		fails(t, command("strobe", append([]string{"query", "--data", store}, strings.Fields(flags)...)...), 1, reason)
	}
	fails(t, command("strobe", "query", "--data", store, "--set", "netdev", "--node", "n3", "--format", "json"), 0, "no rows of set netdev match")
	fails(t, shell(`exec strobe query --data "$1" --set netdev >/dev/full`, store), 1, "no space left")
}

func TestQueryIntoAClosedPipeIsQuiet(t *testing.T) {
	t.Parallel()
	cmd := command("strobe", "query", "--data", storeWith(t, "netdev", traffic), "--set", "netdev")
	cmd.Stdout = brokenPipe(t)
	p := start(t, cmd).expect(-1)
	equal(t, "the end", p.cmd.ProcessState.String()+p.stderr.String(), "signal: broken pipe")
}
