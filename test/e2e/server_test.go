package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// serve starts a server on a store, and returns what makes commands that ask it as a user with a role.
func serve(t *testing.T, store string) func(user, role string, args ...string) *exec.Cmd {
	server := start(t, command("strobe", "serve", "--data", store, "--listen", "127.0.0.1:0"))
	server.stdout.Await(t, "\n")
	address, _, _ := strings.Cut(server.stdout.String(), "/?token=")
	return func(user, role string, args ...string) *exec.Cmd {
		secret := strings.TrimSpace(strobe(t, "token", "create", "--data", store, "--user", user, "--role", role))
		return withVariables(command("strobe", append(args, "--server", address)...), "STROBE_TOKEN="+secret)
	}
}

// storeOfAnArrayTask has job 4218, whose 121 rows are tagged with its alias 4211_7, and job 4300. Each has
// rows on n1 for two minutes, with a counter that grows by 1,000 a second.
func storeOfAnArrayTask(t *testing.T) string {
	const first = 1769860800 // 2026-01-31T12:00:00Z
	dir, rows := tempDir(t), "time,node,instance,job_id,user_ms\n"
	for second := -10; second <= 250; second++ {
		job := ""
		if second >= 0 && second <= 120 {
			job = "4211_7"
		} else if second >= 130 {
			job = "4300"
		}
		rows += fmt.Sprintf("%d,n1,all,%s,%d\n", first+second, job, 1000*(second+10))
	}
	store := filepath.Join(dir, "store")
	strobe(t, "import", "csv", "--data", store, "--set", "cpu", write(t, dir, "cpu.csv", rows))
	strobe(t, "import", "sacct", "--data", store, "--timezone", "UTC", write(t, dir, "sacct.txt",
		"JobID|JobIDRaw|User|JobName|Start|End|NodeList|State\n"+
			"4211_7|4218|ada|melt|2026-01-31T12:00:00|2026-01-31T12:02:00|n1|COMPLETED\n"+
			"4300|4300|bob|fold|2026-01-31T12:02:10|2026-01-31T12:04:10|n1|COMPLETED\n"))
	return store
}

func TestRowsThatAreTaggedWithAnAliasAreTheJobs(t *testing.T) {
	t.Parallel()
	store := storeOfAnArrayTask(t)
	ask := serve(t, store)
	for _, job := range []string{"4218", "4211_7"} {
		args := []string{"query", "--set", "cpu", "--job", job, "--format", "csv"}
		direct := strobe(t, append(args, "--data", store)...)
		equal(t, "rows", len(parseCSV(t, direct)), 121)
		equal(t, "rows through a server", start(t, ask("ada", "user", args...)).expect(0).stdout.String(), direct)
		rates := columns(parseCSV(t, strobe(t, append(args, "--data", store, "--rate")...)), "user_ms")
		equal(t, "rates", strings.Join(rates, " ")+" ", strings.Repeat("1000 ", 121))
	}
}

func TestDamageIsToldThroughAServerToo(t *testing.T) {
	t.Parallel()
	store := storeOfAnArrayTask(t)
	const log = "jobs/000000000000.log"
	write(t, store, log, strings.Replace(read(t, filepath.Join(store, log)), "fold", "folk", 1))
	ask := serve(t, store)
	const missing, lost = "some jobs may be missing or incomplete", "a record of this job is damaged"
	report := filepath.Join(tempDir(t), "report.html")
	for _, c := range []struct{ command, printed, warning string }{
		{"jobs --format csv", "4218", missing},
		{"summary --format csv", "ada,1,", missing},
		{"compare 4300", "4300", missing},
		{"score 4300", "4300", lost},
		{"analyze 4300", "4300", lost},
		{"query --set cpu --job 4300", "4300", lost},
		{"watch --set cpu --job 4300 --from 2026-01-31", "4300", lost},
		{"report 4300 -o " + report, "", lost},
	} {
		args := strings.Fields(c.command)
		direct := start(t, command("strobe", append(args, "--data", store)...)).expect(1)
		served := start(t, ask("root", "admin", args...)).expect(1)
		contains(t, direct.stdout.String(), c.printed)
		contains(t, direct.stderr.String(), c.warning)
		equal(t, c.command, served.stdout.String()+served.stderr.String(), direct.stdout.String()+direct.stderr.String())
	}
	contains(t, read(t, report), lost)

	// Only the rows still tell of job 4300, and they do not say whose it is.
	printed := func(args ...string) []row {
		return parseCSV(t, start(t, ask("sam", "staff", append(args, "--format", "csv")...)).expect(1).stdout.String())
	}
	equal(t, "jobs", columns(printed("jobs"), "id", "user"), []string{"4218 ada"})
	equal(t, "totals", columns(printed("summary"), "user", "jobs"), []string{"ada 1"})

	told := start(t, ask("bob", "user", "jobs")).expect(1).stderr.String()
	contains(t, told, missing)
	lacks(t, told, store)
}

func TestRowsThatCannotBeScoredAreDamage(t *testing.T) {
	t.Parallel()
	store := storeOfAnArrayTask(t)
	files, err := filepath.Glob(filepath.Join(store, "*", "cpu", "*", "*.parquet"))
	check(t, err)
	equal(t, "files", len(files), 1)
	write(t, filepath.Dir(files[0]), filepath.Base(files[0]), "not Parquet")
	ask := serve(t, store)
	for _, name := range []string{"jobs", "summary"} {
		served := start(t, ask("sam", "staff", name)).expect(1)
		contains(t, served.stdout.String(), "ada", "bob")
		contains(t, served.stderr.String(), filepath.Base(files[0]))
	}
}

func TestAServerTakesNoConfiguration(t *testing.T) {
	t.Parallel()
	dir := tempDir(t)
	ask, config := serve(t, storeOfAnArrayTask(t)), write(t, dir, "a.toml", "[score]\n")
	for _, args := range [][]string{{"score"}, {"report", "-o", filepath.Join(dir, "r.html")}} {
		fails(t, ask("sam", "staff", append(args, "4218", "--config", config)...), 2, "--config needs --data or --clickhouse")
	}
}
