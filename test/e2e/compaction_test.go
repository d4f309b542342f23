package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// The rows make many pages of short series, with each encoding and with jumps of 64 bits. The columns of
// bulk make the set large enough for two workers to share it.
func TestOtherProgramsReadEachStageOfCompaction(t *testing.T) {
	t.Parallel()
	duckdb, python := testenv.Program(t, "duckdb"), cmp.Or(os.Getenv("STROBE_PYTHON"), "python3")
	if exec.Command(python, "-c", "import pyarrow").Run() != nil {
		testenv.Missing(t, "pyarrow, in python3 or in the Python that STROBE_PYTHON names")
	}
	const nodes, ticks = 1500, 12
	bulk := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	dir, random := tempDir(t), rand.New(rand.NewPCG(1, 1))
	var rows strings.Builder
	rows.WriteString("time,node,total,noise,choice,ratio," + strings.Join(bulk, ",") + "\n")
	var sums [3]uint64
	for node := range nodes {
		total := random.Uint64N(1 << 44)
		for tick := range ticks {
			total += random.Uint64N(200)
			noise, choice := random.Uint64N(1<<21), ""
			if pick := random.Uint64N(4); pick > 0 {
				choice, sums[2] = fmt.Sprint(pick*1e11), sums[2]+pick*1e11
			}
			sums[0], sums[1] = sums[0]+total, sums[1]+noise
			fmt.Fprintf(&rows, "2026-02-01T00:00:%02dZ,n%04d,%d,%d,%s,%d.5", tick+1, node, total, noise, choice, noise)
			for range bulk {
				fmt.Fprintf(&rows, ",%d", random.Uint64())
			}
			rows.WriteByte('\n')
		}
	}
	write(t, dir, "rows.csv", rows.String())
	store := filepath.Join(dir, "store")
	run := func(args ...string) string {
		return strings.TrimSpace(start(t, shell(`exec "$@"`, args...)).expect(0).stdout.String())
	}
	sql := func(statement string) string {
		return run(duckdb, "-init", os.DevNull, "-csv", "-noheader", "-c", statement)
	}
	const script = `
import sys, pyarrow.parquet as pq
t = pq.read_table(sys.argv[1], page_checksum_verification=True)
print(*(int(sum(x for x in t[c].to_pylist() if x)) for c in sys.argv[2:]), sep=",")
`
	want := fmt.Sprintf("%d,%d,%d,%d", sums[0], sums[1], sums[2], sums[1]+nodes*ticks/2)
	for _, step := range [][]string{{"import", "csv", "--set", "x", "--counters", "total", filepath.Join(dir, "rows.csv")}, {"store", "compact"}} {
		cmd := command("strobe", append(step, "--data", store)...)
		cmd.Env = append(cmd.Environ(), "GOMAXPROCS=2")
		start(t, cmd).expect(0)
		equal(t, "DuckDB", sql("select sum(total), sum(noise), sum(choice), sum(ratio)::bigint from '"+store+"/parquet/x/*/*.parquet'"), want)
		equal(t, "pyarrow", run(python, "-c", script, store+"/parquet/x", "total", "noise", "choice", "ratio"), want)
	}
	equal(t, "row groups", sql("select num_row_groups from parquet_file_metadata('"+store+"/parquet/x/*/*.parquet')"), "2")
	equal(t, "roll-up in DuckDB", sql(`select round(sum(noise * "noise:count"))::bigint from '`+store+"/rollups/1h/x/*/*.parquet'"), fmt.Sprint(sums[1]))
	equal(t, "roll-up in pyarrow", run(python, "-c", script, store+"/rollups/1m/x", "noise:count"), fmt.Sprint(nodes*ticks))

	backup := filepath.Join(store, "backup")
	strobe(t, "store", "backup", "--data", store, backup)
	if sizes := strobe(t, "store", "size", "--data", backup, "--format", "csv"); !strings.Contains(sizes, "rollups/10m,x,2026-02-01,2026-02-01,1,") {
		t.Errorf("the backup's sizes are\n%s", sizes)
	}
	files, _ := filepath.Glob(store + "/parquet/x/*/*.parquet")
	if len(files) != 1 || os.Remove(files[0]) != nil {
		t.Fatalf("got the files %q", files)
	}
	write(t, filepath.Dir(files[0]), filepath.Base(files[0]), "PAR1")
	equal(t, "damage", start(t, command("strobe", "store", "verify", "--data", store)).expect(1).stdout.String(), files[0]+": the file is cut short or damaged\n")
	strobe(t, "store", "verify", "--data", backup)
}
