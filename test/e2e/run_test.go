package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRunPassesStreamsOn(t *testing.T) {
	t.Parallel()
	extra := filepath.Join(tempDir(t), "extra")
	cmd := shell(`WORD=env strobe run -- sh -c 'cat; echo "$WORD" "$0" "$1" >&2; echo three >&3; echo nine >&9' --help "" 3>"$1" 9>&3`, extra)
	cmd.Stdin = strings.NewReader("in\x00put")
	p := start(t, cmd).expect(0)
	equal(t, "standard output", p.stdout.String(), "in\x00put")
	contains(t, p.stderr.String(), "env --help \nJob run-")
	equal(t, "other descriptors", read(t, extra), "three\nnine\n")

	const list = `sh -c 'ls /proc/$$/fd; grep -e SigBlk -e SigIgn /proc/self/status'`
	equal(t, "descriptors and signal masks", start(t, shell("strobe run -- "+list)).expect(0).stdout.String(),
		start(t, shell(list)).expect(0).stdout.String())
}

func TestRunExitsAsTheCommandDid(t *testing.T) {
	t.Parallel()
	for script, status := range map[string]int{
		`strobe run -- true`:                            0,
		`strobe run sh -c 'exit 42'`:                    42,
		`strobe run -- sh -c 'kill -TERM $$'`:           143,
		`strobe run -- sh -c 'kill -KILL $$'`:           137,
		`strobe run -- no-such-program`:                 127,
		`strobe run -- ./absent`:                        127,
		`strobe run -- "$PWD"`:                          126,
		`echo 'exit 5' >s; strobe run -- ./s`:           126,
		`script 'exit 5'; strobe run -- ./s`:            5,
		`script 'exit 6'; PATH=$PATH:. strobe run -- s`: 6,
		`script '#!/no/such/shell'; strobe run -- ./s`:  127,
		`strobe run -- sh -c 'exit 7' <&- >&- 2>&-`:     7,
	} {
		scratch := tempDir(t)
		cmd := shell(`script() { echo "$1" >s; chmod +x s; }; ` + script)
		cmd.Dir, cmd.Env = tempDir(t), append(cmd.Env, "TMPDIR="+scratch)
		p := start(t, cmd).expect(status)
		if status == 126 || status == 127 {
			contains(t, p.stderr.String(), "strobe: cannot run")
		} else if !strings.Contains(script, "2>&-") {
			contains(t, p.stderr.String(), "RESOURCE")
		}
		checkEmpty(t, scratch)
	}
}

func checkEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left in %s: %v, %v", dir, left, err)
	}
}

func TestRunKeepsTheStatusIfNobodyReadsScores(t *testing.T) {
	t.Parallel()
	scratch, cmd := tempDir(t), command("strobe", "run", "--", "sh", "-c", "exit 9")
	cmd.Stderr, cmd.Env = brokenPipe(t), append(os.Environ(), "TMPDIR="+scratch)
	start(t, cmd).expect(9)
	checkEmpty(t, scratch)
}

func TestRunForwardsEachSignalOnce(t *testing.T) {
	t.Parallel()
	for name, sign := range map[string]int{"to strobe": 1, "to the group": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := start(t, command("strobe", "run", "--", program("workload"), "signals"))
			want := "ready\n"
			p.stdout.Await(t, want)
			for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGUSR1, unix.SIGTERM} {
				check(t, syscall.Kill(sign*p.cmd.Process.Pid, sig))
				p.stdout.Await(t, unix.SignalName(sig))
				// Once this has come through, strobe has dealt with the one before.
				p.signal(unix.SIGXCPU)
				want += unix.SignalName(sig) + "\nSIGXCPU\n"
				eventually(t, "SIGXCPU", func() bool { return strings.Count(p.stdout.String(), "SIGXCPU") == strings.Count(want, "SIGXCPU") })
			}
			p.signal(unix.SIGUSR2)
			equal(t, "signals", p.expect(3).stdout.String(), want)
			contains(t, p.stderr.String(), "RESOURCE")
		})
	}
}

func TestRunUnderNohup(t *testing.T) {
	t.Parallel()
	p, input := startWithInput(t, shell("exec nohup strobe run -- sh -c 'echo ready; read line; echo survived'"))
	p.stdout.Await(t, "ready")
	check(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGHUP))
	check(t, input.Close())
	equal(t, "output", p.expect(0).stdout.String(), "ready\nsurvived\n")
}

func TestRunNeedsNoRoot(t *testing.T) {
	t.Parallel()
	scratch := tempDir(t)
	check(t, os.Chmod(scratch, 0o777))
	cmd := unprivileged(command("strobe", "run", "--format", "json", "--", program("workload"), "burn", "100"))
	cmd.Env = []string{"TMPDIR=" + scratch}
	p := start(t, cmd).expect(0)
	checkCPUSeconds(t, p)
	checkEmpty(t, scratch)
}

func TestRunTwiceIntoOneStore(t *testing.T) {
	t.Parallel()
	store := filepath.Join(tempDir(t), "store")
	var scores []string
	for _, milliseconds := range []string{"20", "60"} {
		p := start(t, command("strobe", "run", "--data", store, "--job", "j", "--interval", "1s", "--format", "json",
			program("workload"), "burn", milliseconds)).expect(0)
		checkCPUSeconds(t, p)
		scores = append(scores, p.stderr.String())
	}
	runs := parseJSON[jobSummary](t, strobe(t, "jobs", "--data", store, "--format", "json"))
	equal(t, "runs", len(runs), 2)
	for i, run := range runs {
		again := parseReport(t, strobe(t, "score", "--data", store, "--format", "json", "j@"+run.Start))
		equal(t, "CPU of a stored run", again.figure(t, "cpu", "mean_pct"), parseReport(t, scores[i]).figure(t, "cpu", "mean_pct"))
	}
	ticks := columns(query(t, store, "job"), "time")
	equal(t, "ticks of the job", ticks, slices.Compact(slices.Clone(ticks)))
	equal(t, "gaps", query(t, store, "gaps"), nil)

	hourly := []string{"run", "--data", store, "--job", "hourly", "--interval", "1h", "true"}
	strobe(t, hourly...)
	fails(t, command("strobe", hourly...), 1, "another --job")
}
