package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestImportedJobGetsTheScoresOfTheFormulas(t *testing.T) {
	t.Parallel()
	// Of 4 CPUs, n1 keeps 4 and then 2 busy, and n2 1 and then none.
	store := storeWith(t, "cpu", `time,node,instance,job_id,user_ms,system_ms,online_cpus
2026-01-31T10:00:00Z,n1,all,7,0,0,4
2026-01-31T10:00:10Z,n1,all,7,30000,10000,4
2026-01-31T10:00:20Z,n1,all,7,50000,10000,4
2026-01-31T10:00:00Z,n2,all,7,500,0,4
2026-01-31T10:00:10Z,n2,all,7,10500,0,4
2026-01-31T10:00:20Z,n2,all,7,10500,0,4
`)
	// n1 uses 20% and then 60%, and n2 40% throughout.
	importCSV(t, store, "meminfo", `time,node,job_id,mem_total_bytes,mem_available_bytes
2026-01-31T10:00:00Z,n1,7,1000,800
2026-01-31T10:00:10Z,n1,7,1000,800
2026-01-31T10:00:20Z,n1,7,1000,400
2026-01-31T10:00:00Z,n2,7,1000,600
2026-01-31T10:00:10Z,n2,7,1000,600
2026-01-31T10:00:20Z,n2,7,1000,600
`)
	// n1 alone writes, at 1.5 GB/s for one interval. A node's share is 1 GB/s.
	importCSV(t, store, "lustre_client", `time,node,instance,job_id,read_bytes,write_bytes
2026-01-31T10:00:00Z,n1,scratch,7,0,0
2026-01-31T10:00:10Z,n1,scratch,7,0,15000000000
2026-01-31T10:00:20Z,n1,scratch,7,0,15000000000
2026-01-31T10:00:00Z,n2,scratch,7,0,0
2026-01-31T10:00:10Z,n2,scratch,7,0,0
2026-01-31T10:00:20Z,n2,scratch,7,0,0
`)
	config := write(t, tempDir(t), "score.toml", "[score]\nlustre_bandwidth = { scratch = '2GB/s' }\n")
	scores := parseReport(t, strobe(t, "score", "--data", store, "--config", config, "--format", "json", "7"))
	figures := strings.Fields("limit usage_pct usage_score peak_pct peak_score sigma_pct balance_score activity_pct mean_pct coverage_pct")
	for resource, want := range map[string][]float64{
		"cpu":          {4, 58.33, 6, 100, 10, 70.71, 1, 75, 43.75, 100},
		"memory":       {1000, 40, 5, 60, 7, 0, 10, 100, 40, 100},
		"lustre_write": {1e9, 150, 10, 150, 10, 141.42, 1, 25, 37.5, 100},
	} {
		for i, name := range figures {
			near(t, resource+" "+name, scores.figure(t, resource, name), want[i], 0.01)
		}
	}
	contains(t, strobe(t, "score", "--data", store, "7"), "lustre_write scratch", "lustre_bandwidth")
	fails(t, command("strobe", "score", "--data", store, "8"), 1, "there is no job 8")
}

func TestTwoRunsOfOneIDAreScoredApart(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "meminfo", `time,node,job_id,mem_total_bytes,mem_available_bytes
2026-01-31T10:00:00Z,n1,7,1000,750
2026-01-31T10:05:00Z,n1,7,1000,750
2026-01-31T11:00:00Z,n2,7,1000,150
2026-01-31T11:05:00Z,n2,7,1000,150
`)
	equal(t, "jobs", columns(parseCSV(t, strobe(t, "jobs", "--data", store, "--format", "csv")), "id", "start", "end", "nodes"), []string{
		"7 2026-01-31T10:00:00.000Z 2026-01-31T10:05:00.000Z n1",
		"7 2026-01-31T11:00:00.000Z 2026-01-31T11:05:00.000Z n2",
	})
	for reference, want := range map[string]float64{"7": 85, "7@2026-01-31T10:00:00Z": 25, "7@2026-01-31T11:00:00Z": 85} {
		scores := parseReport(t, strobe(t, "score", "--data", store, "--format", "json", reference))
		near(t, "memory of "+reference, scores.figure(t, "memory", "usage_pct"), want, 1e-6)
	}
}

func TestImportAddsAllOrNothing(t *testing.T) {
	t.Parallel()
	store := storeWith(t, "netdev", traffic)
	equal(t, "a second import", importCSV(t, store, "netdev", traffic), "imported 0 rows into set netdev; 7 were there already\n")
	bad := write(t, tempDir(t), "bad.csv", "time,node,rx_bytes\n2026-02-01T00:00:00Z,n1,1\n2026-02-01T00:00:01Z,../../etc,2\n")
	fails(t, command("strobe", "import", "csv", "--data", store, "--set", "netdev", bad), 1, "bad.csv:3")

	copied := filepath.Join(tempDir(t), "copy")
	start(t, shell(`strobe query --data "$1" --set netdev --format csv | strobe import csv --data "$2" --set netdev -`, store, copied)).expect(0)
	equal(t, "a copy", query(t, copied, "netdev"), parseCSV(t, traffic))
}

func TestImportOptions(t *testing.T) {
	t.Parallel()
	store := filepath.Join(tempDir(t), "store")
	importCSV(t, store, "site", "time;node;done_events;heat_celsius\n2026-01-31 01:00:00;n1;0;1,250\n2026-01-31 01:00:10;n1;50;1,500\n",
		"--timezone", "Europe/Berlin", "--decimal", "comma", "--counters", "done_events")
	equal(t, "rows", columns(query(t, store, "site", "--rate"), "time", "done_events", "heat_celsius"),
		[]string{"2026-01-31T00:00:00.000Z  1.25", "2026-01-31T00:00:10.000Z 5 1.5"})
}

func TestImportIntoALiveStore(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	root := c.startRoot("")
	importCSV(t, c.store, "netdev", traffic)
	equal(t, "rows", c.query("netdev"), parseCSV(t, traffic))
	root.stop()
	equal(t, "rows in CSV files", len(c.csvRows("netdev")), 7)
}
