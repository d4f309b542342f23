package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// storeWithNulls returns a stopped cluster whose meminfo has a value beyond the
// reach of a float, and one that went missing.
func storeWithNulls(t *testing.T) (c *cluster, rows, known int) {
	const total = "MemTotal: 9007199254740993 kB\n"
	c = newCluster(t)
	c.tree = tempDir(t)
	write(t, c.tree, "proc/meminfo", total+"MemAvailable: 250 kB\n")
	root, node := c.startRoot(""), c.startNode("n1", "[sampling]\ninterval = '50ms'\nonly = ['meminfo']\n")
	c.awaitFreshRows("meminfo")
	write(t, c.tree, "proc/meminfo", total)
	c.awaitFreshRows("meminfo")
	node.stop()
	root.stop()
	for _, r := range c.csvRows("meminfo") {
		rows++
		if r["mem_available_bytes"] != "" {
			known++
		}
	}
	if known == 0 || known == rows {
		t.Fatalf("%d of %d rows have mem_available_bytes", known, rows)
	}
	return c, rows, known
}

func TestDuckDBReadsTheStore(t *testing.T) {
	t.Parallel()
	duckdb := testenv.Program(t, "duckdb")
	c, rows, known := storeWithNulls(t)
	sql := func(statement string) string {
		p := start(t, shell(`exec "$@"`, duckdb, "-init", os.DevNull, "-csv", "-noheader", "-c", statement))
		return strings.TrimSpace(p.expect(0).stdout.String())
	}
	files := "'" + c.store + "/parquet/meminfo/*/*.parquet'"
	equal(t, "types", sql("select distinct typeof(time), typeof(node), typeof(offset_us), typeof(mem_total_bytes), typeof(date) from "+files),
		"TIMESTAMP WITH TIME ZONE,VARCHAR,BIGINT,UBIGINT,DATE")
	equal(t, "values", sql("select count(*), count(mem_available_bytes), count(job_id), max(mem_total_bytes), epoch_us(min(time)) from "+files),
		fmt.Sprintf("%d,%d,0,9223372036854776832,%d", rows, known, instant(t, c.csvRows("meminfo")[0]["time"]).UnixMicro()))
	equal(t, "version", sql("select distinct decode(value) from parquet_kv_metadata("+files+") where decode(key) = 'strobe.format'"), "1")
	equal(t, "CSV", sql("select count(*), count(mem_available_bytes) from '"+c.store+"/csv/meminfo/*/*.csv'"), fmt.Sprintf("%d,%d", rows, known))
}

func TestPyarrowReadsTheStore(t *testing.T) {
	t.Parallel()
	python := cmp.Or(os.Getenv("STROBE_PYTHON"), "python3")
	if exec.Command(python, "-c", "import pyarrow").Run() != nil {
		testenv.Missing(t, "pyarrow, in python3 or in the Python that STROBE_PYTHON names")
	}
	c, rows, known := storeWithNulls(t)
	const script = `
import sys, pyarrow.parquet as pq
t = pq.read_table(sys.argv[1])
print(t["time"].type, t["offset_us"].type, t["mem_total_bytes"].type)
print(t.num_rows, t["mem_available_bytes"].null_count, t["mem_total_bytes"][0], t["time"][0].value)
print(pq.read_metadata(sys.argv[2]).metadata[b"strobe.format"].decode())
`
	p := start(t, shell(`exec "$@"`, python, "-c", script, c.store+"/parquet/meminfo", c.files("parquet", "meminfo")[0])).expect(0)
	equal(t, "what pyarrow read", p.stdout.String(), fmt.Sprintf("timestamp[us, tz=UTC] int64 uint64\n%d %d 9223372036854776832 %d\n1\n",
		rows, rows-known, instant(t, c.csvRows("meminfo")[0]["time"]).UnixMicro()))
}
