package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ldmsFile has two nodes' rows, 10 seconds apart. values gives the metrics of a node's nth row.
func ldmsFile(job int, names string, values func(node, n int) string) (header, rows string) {
	for node := 1; node <= 2; node++ {
		for n := range 3 {
			micros := 1000 + 37*node + n
			rows += fmt.Sprintf("%d.%06d,%d,n%d,%d,%d,0,%s\n", 1769853600+10*n, micros, micros, node, node, job, values(node, n))
		}
	}
	return "#Time,Time_usec,ProducerName,component_id,job_id,app_id," + names + "\n", rows
}

// procstat has n1 use both its CPUs, and n2 one.
func procstat(job int) (header, rows string) {
	return ldmsFile(job, "cores_up,cpu_enabled,user,nice,sys,idle,per_core_cpu_enabled0,per_core_cpu_enabled1,per_core_user0,per_core_user1,"+
		"per_core_nice0,per_core_nice1,per_core_sys0,per_core_sys1,per_core_idle0,per_core_idle1", func(node, n int) string {
		second := 1000 * n * (2 - node)
		return fmt.Sprintf("2,1,%d,0,0,%d,1,1,%d,%d,0,0,0,0,0,%d", 1000*n+second, 1000*n-second, 1000*n, second, 1000*n-second)
	})
}

func TestLDMSFilesAreScoredAndWrittenBack(t *testing.T) {
	t.Parallel()
	dir, store := tempDir(t), filepath.Join(tempDir(t), "store")
	want := map[string]string{}
	add := func(set, schema string) func(header, rows string) {
		return func(header, rows string) {
			want[set] = header + rows
			if set == "cpu" {
				write(t, dir, schema+".HEADER.1769853600", header)
				write(t, dir, schema+".KIND.1769853600", "#!ldms-kinds!timestamp,u64\n")
				header = ""
			}
			write(t, dir, schema+".1769853600", header+rows)
		}
	}
	fixed := func(values string) func(int, int) string { return func(int, int) string { return values } }
	add("cpu", "procstat")(procstat(7))
	add("meminfo", "mem_gpu_nodes")(ldmsFile(7, "MemTotal,MemFree,MemAvailable,HugePages_Total,NewKey", fixed("1000,100,250,3,4")))
	add("vmstat", "vmstat")(ldmsFile(7, "nr_free_pages,nr_dirty,pgpgin,pgfault", fixed("1,2,3,4")))
	add("loadavg", "loadavg")(ldmsFile(7, "load1min,runnable", fixed("0.25,2")))
	add("netdev", "procnetdev")(ldmsFile(7, "rx_bytes#eth0,rx_errs#eth0,tx_colls#eth0,rx_bytes#lo,rx_errs#lo,tx_colls#lo", fixed("1,2,3,4,5,6")))
	add("infiniband", "sysclassib")(ldmsFile(7, "ib.port_xmit_data#mlx5_0.1,ib.port_rcv_data#mlx5_0.1", func(_, n int) string { return fmt.Sprint(n*2.5e9, ",0") }))
	add("lustre_client", "lustre_client")(ldmsFile(7, "fs_name,read_bytes.sum,write_bytes.sum,llite", func(_, n int) string { return fmt.Sprint("work,0,", n*5e9, ",work-ff") }))
	add("ldms_diskstats", "diskstats")(ldmsFile(7, "Reads#sda,Model", fixed("1,'=x")))

	files, _ := filepath.Glob(dir + "/*")
	arguments := slices.Concat([]string{"import", "ldms", "--data", store, "--link-rate", "32"}, files)
	contains(t, strobe(t, arguments...), "imported 66 rows into sets cpu, infiniband, ldms_diskstats, loadavg,")
	contains(t, strobe(t, arguments...), "imported 0 rows", "66 were there already")
	for set, text := range want {
		flags := map[string][]string{"infiniband": {"--metrics", "component_id,app_id,tx_bytes,rx_bytes"}}[set] // not the link's rate
		equal(t, set, strobe(t, append([]string{"query", "--data", store, "--set", set, "--format", "ldms"}, flags...)...), text)
	}
	equal(t, "ticks", columns(query(t, store, "vmstat", "--node", "n[2-9]", "--to", "1769853600"), "time", "node", "offset_us", "pgpgin_bytes"),
		[]string{"2026-01-31T10:00:00.000Z n2 1074 3072"})
	equal(t, "rows of a wildcard", len(query(t, store, "vmstat", "--node", "*1", "--node", "x,y")), 3)

	config := write(t, tempDir(t), "score.toml", "[score]\nlustre_bandwidth = { work = '2GB/s' }\n")
	scores := parseReport(t, strobe(t, "score", "--data", store, "--config", config, "--format", "json", "7"))
	for resource, want := range map[string]float64{"cpu": 75, "memory": 75, "lustre_write": 50, "network_tx": 25} {
		near(t, resource, scores.figure(t, resource, "mean_pct"), want, 0.1)
	}
}

func TestSacctGivesJobsToRowsThatHaveNone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	root := c.startRoot("")
	header, rows := procstat(0)
	strobe(t, "import", "ldms", "--data", c.store, write(t, tempDir(t), "procstat", header+rows))
	const names, jobs = "JobID|JobIDRaw|User|State|Start|Elapsed|NodeList|AllocCPUS|JobName", "40_2|42|ada|COMPLETED|2026-01-31T11:00:00|00:00:20|n[1-2]|4|a|b\n" +
		"40_2.0|42.0||COMPLETED|2026-01-31T11:00:01|00:00:10|n1|2|lmp\n41|41|bo|PENDING|Unknown|00:00:00|None assigned|1|c\n"
	load := []string{"import", "sacct", "--data", c.store, "--timezone", "Europe/Berlin"}
	file := write(t, tempDir(t), "jobs.txt", names+"\n"+jobs)
	bad := write(t, tempDir(t), "bad.txt", names+"\n43|43|ada|FAILED|yesterday|00:00:20|n1|4|d\n")
	fails(t, command("strobe", append(load, file, bad)...), 1, "bad.txt:2", "yesterday")
	equal(t, "result", strobe(t, append(load, file)...), "imported 1 jobs; 1 were left out, as they have not run\n")
	root.stop()

	before := c.snapshot()
	contains(t, strobe(t, append(load, "--columns", names, write(t, tempDir(t), "bare.txt", jobs))...), "imported 0 jobs; 1 were there already")
	equal(t, "the store after a repeat", c.snapshot(), before)
	equal(t, "jobs", columns(parseCSV(t, strobe(t, "jobs", "--data", c.store, "--format", "csv")), "id", "user", "name", "start"),
		[]string{"42 ada a|b 2026-01-31T10:00:00.000Z"})
	scores := parseReport(t, strobe(t, "score", "--data", c.store, "--format", "json", "40_2"))
	near(t, "cpu", scores.figure(t, "cpu", "mean_pct"), 75, 0.1)
}

func TestAFailedImportMakesNoStore(t *testing.T) {
	t.Parallel()
	store := filepath.Join(tempDir(t), "store")
	header, rows := procstat(0)
	twins := write(t, tempDir(t), "procstat", header+rows+strings.Replace(rows, ".001037,1037,", ".501037,501037,", 1))
	fails(t, command("strobe", "import", "ldms", "--data", store, twins), 1, "node n1", "--interval")
	fails(t, command("strobe", "import", "sacct", "--data", store, twins), 1, "procstat:1", "Start, End and Elapsed")
	if _, err := os.Stat(store); err == nil {
		t.Error("there is a store")
	}
	contains(t, strobe(t, "import", "ldms", "--data", store, "--interval", "500ms", twins), "imported 21 rows")
}

func TestImportKnowsTheSetsOfJobsAndApplications(t *testing.T) {
	t.Parallel()
	for set, counter := range map[string]string{"job": "cpu_us", "job_step": "cpu_us", "app": "calls"} {
		store := storeWith(t, set, "time,node,instance,"+counter+"\n1769853600,n1,7,0\n1769853610,n1,7,50\n")
		equal(t, set, columns(query(t, store, set, "--rate"), counter), []string{"", "5"})
	}
}
