package command

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
)

func parseStatus(text string) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		status[key] = strings.Join(strings.Fields(value), " ")
	}
	return status
}

func TestCommandHasNoPrivileges(t *testing.T) {
	const none = "0000000000000000"
	for name, c := range map[string]struct {
		daemon   daemon
		uid, gid int
	}{
		"root":                 {daemon{}, nobodyID, nobodyID},
		"root, chosen user":    {daemon{Spec: Spec{User: "1234:5678"}}, 1234, 5678},
		"root without SETPCAP": {daemon{Lacks: 1 << unix.CAP_SETPCAP}, nobodyID, nobodyID},
		"service":              {daemon{Service: true}, serviceID, serviceID},
	} {
		t.Run(name, func(t *testing.T) {
			output := c.daemon.run(t, `exec cat /proc/self/status`)
			status := parseStatus(output)
			want := map[string]string{
				"CapInh": none, "CapPrm": none, "CapEff": none, "CapAmb": none, "NoNewPrivs": "1", "Groups": "",
				"Uid":    fmt.Sprint(c.uid, c.uid, c.uid, c.uid),
				"Gid":    fmt.Sprint(c.gid, c.gid, c.gid, c.gid),
				"NSpgid": status["Pid"], "NSsid": status["Pid"],
			}
			if !c.daemon.Service && c.daemon.Lacks == 0 {
				want["CapBnd"] = none
			}
			for key, value := range want {
				if got, ok := status[key]; !ok || got != value {
					t.Fatalf("%s is %q, want %q, in:\n%s", key, got, value, output)
				}
			}
		})
	}
}

func TestDaemonKeepsItsPrivileges(t *testing.T) {
	privileges := func() (values []string) {
		for _, path := range []string{"/proc/self/status", "/proc/thread-self/status"} {
			text, err := os.ReadFile(path)
			testenv.Check(t, err)
			status := parseStatus(string(text))
			values = append(values, status["Uid"], status["Groups"], status["CapEff"], status["CapBnd"], status["NoNewPrivs"])
		}
		return values
	}
	before := privileges()
	for range 50 {
		testenv.Check(t, Check(shell("")))
		if after := privileges(); !slices.Equal(after, before) {
			t.Fatalf("went from %q to %q", before, after)
		}
	}
}

func TestMainThreadIsNeverConfined(t *testing.T) {
	// A new process is most likely to offer its main thread for the first command.
	for range 10 {
		status := parseStatus(daemon{Service: true}.run(t, `cat /proc/$PPID/status`))
		if want := fmt.Sprintf("%016x", 1<<unix.CAP_DAC_READ_SEARCH); status["CapEff"] != want {
			t.Fatalf("the daemon has capabilities %q, want %s", status["CapEff"], want)
		}
	}
}

func TestSecretsOutOfReachBlockNothing(t *testing.T) {
	closed := filepath.Join(t.TempDir(), "closed")
	testenv.Check(t, os.Mkdir(closed, 0))
	spec := shell("")
	spec.Secrets = []string{filepath.Join(closed, "key"), closed + "-not"}
	testenv.Check(t, Check(spec))
}

func TestKeyCannotBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		daemon   daemon
		owner    int
		mode     os.FileMode
		landlock bool
	}{
		"root":                        {daemon{NoLandlock: true}, 0, 0o600, false},
		"root, key open to its group": {daemon{NoLandlock: true}, 0, 0o640, false},
		"root, key open to all":       {daemon{}, 0, 0o644, true},
		"root, key of nobody":         {daemon{}, nobodyID, 0o600, true},
		"service, key of root":        {daemon{Service: true, NoLandlock: true}, 0, 0o600, false},
		"service, own key":            {daemon{Service: true}, serviceID, 0o600, true},
		"service, own key of mode 0":  {daemon{Service: true}, serviceID, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			if c.landlock {
				needLandlock(t)
			}
			key := writeKey(t, c.owner, c.mode)
			link := filepath.Join(openDir(t), "link")
			testenv.Check(t, os.Symlink(key, link))
			c.daemon.Spec.Secrets = []string{link}
			got := c.daemon.run(t, `chmod u+r "$1"; cat "$1" "$2" "/proc/self/root$1"; cat "${1%/*}/other"`, key, link)
			if got != "other" {
				t.Errorf("read %q, want the other file alone", got)
			}
		})
	}
}

func TestOwnKeyIsReadableUnlessSecret(t *testing.T) {
	if got := (daemon{Service: true}).run(t, `cat "$1"`, writeKey(t, serviceID, 0o600)); got != keyText {
		t.Errorf("read %q", got)
	}
}

func TestOwnKeyCannotBeMovedOrChanged(t *testing.T) {
	needLandlock(t)
	key := writeKey(t, serviceID, 0o600)
	got := daemon{Service: true, Spec: Spec{Secrets: []string{key}}}.run(t,
		`ln "$1" "$2/linked"; mv "$1" "$2/moved"; echo x >>"$1"; rm -f "$1"; echo scratch >"$2/new"; cat "$2"/*`, key, openDir(t))
	if content, err := os.ReadFile(key); got != "scratch" || string(content) != keyText {
		t.Errorf("the command printed %q, and the key holds %q (%v)", got, content, err)
	}
}

func TestKeyIsHiddenUnderBindMounts(t *testing.T) {
	needLandlock(t)
	key, second := writeKey(t, serviceID, 0o600), filepath.Join(openDir(t), "mount point")
	testenv.Check(t, os.Mkdir(second, 0o755))
	alias := filepath.Join(second, filepath.Base(key))
	d := daemon{Service: true, Bind: []string{filepath.Dir(key), second}, Spec: Spec{Secrets: []string{key}}}
	if got := d.run(t, `cat "$1" "$2"; cat "${2%/*}/other"`, key, alias); got != "other" {
		t.Errorf("read %q, want the other file alone", got)
	}
}

func TestDaemonMemoryIsClosed(t *testing.T) {
	const script = `for task in /proc/$PPID/task/*; do
		if head -c0 $task/mem; then echo open; else echo closed; fi; done | sort -u`
	d := daemon{Service: true, Spec: Spec{Secrets: []string{writeKey(t, 0, 0o600)}}}
	if got := d.run(t, script); got != "closed" {
		t.Errorf("got %q", got)
	}
}

func TestFailsClosed(t *testing.T) {
	own, linked := writeKey(t, serviceID, 0o600), writeKey(t, serviceID, 0o600)
	testenv.Check(t, os.Link(linked, filepath.Join(openDir(t), "second")))
	for name, c := range map[string]struct {
		daemon daemon
		fix    string
	}{
		"own key, no Landlock": {daemon{Service: true, NoLandlock: true, Spec: Spec{Secrets: []string{own}}}, "chown root:root " + own},
		"own key, hard link":   {daemon{Service: true, Spec: Spec{Secrets: []string{linked}}}, "hard links"},
		"root without SETUID":  {daemon{Lacks: 1 << unix.CAP_SETUID}, "grant CAP_SETUID"},
		"root without KILL":    {daemon{Lacks: 1 << unix.CAP_KILL}, "CAP_KILL"},
		"as root":              {daemon{Spec: Spec{User: "root"}}, "unprivileged user"},
		"as a stranger":        {daemon{Spec: Spec{User: "no-such-user"}}, "UID:GID"},
		"service as another":   {daemon{Service: true, Spec: Spec{User: "nobody"}}, "name no user"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.daemon.run(t, "echo ran"); !strings.HasPrefix(got, "blocked:") || !strings.Contains(got, c.fix) {
				t.Errorf("got %q, want blocked, with %q", got, c.fix)
			}
		})
	}
}

func TestCommandDiesWithDaemon(t *testing.T) {
	testenv.Root(t)
	for _, service := range []bool{false, true} {
		// Ignoring SIGPIPE rules out death by the closing of its output.
		cmd := daemon{Service: service, Spec: shell(`trap '' PIPE; echo $$; exec sleep 3600`)}.command(t)
		output, err := cmd.StdoutPipe()
		testenv.Check(t, err, cmd.Start())
		gone := watchProcess(t, bufio.NewReader(output))
		testenv.Check(t, cmd.Process.Kill())
		_ = cmd.Wait() // killed
		gone()
	}
}
