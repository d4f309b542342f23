package growth

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"strobe/bench/internal/harness"
	"strobe/store"
)

// Cost is that of one answer: the CPU time of the command and the server together, and the peak memory of the larger.
type Cost struct{ Milliseconds, MiB float64 }

// Ask fails unless the answer is a success, and has what the question wants.
func (s *Site) Ask(q Question) Cost {
	work := harness.NewGroup(s.Dir)
	defer work.Remove()
	method, route, _ := strings.Cut(q.Text, " ")
	isRoute := method == http.MethodGet || method == http.MethodPost
	var to server
	var before Cost
	if q.Long == 0 {
		to = s.runningRoot().server
	} else if isRoute {
		to = s.serve(work)
	}
	if to.Process != nil {
		before = to.used()
	}
	var answer []byte
	var cost Cost
	if isRoute {
		answer = to.request(method, os.Expand(route, func(name string) string { return url.QueryEscape(s.variables[name]) }))
	} else {
		answer, cost = s.command(work, q.Text, to)
	}
	if to.Process != nil {
		after := to.used()
		cost = Cost{cost.Milliseconds + after.Milliseconds - before.Milliseconds, max(cost.MiB, after.MiB)}
	}
	if want := os.Expand(q.Want, func(name string) string { return s.variables[name] }); !bytes.Contains(answer, []byte(want)) {
		harness.Failf("the answer to %q lacks %q: %.600s", q.Text, want, answer)
	}
	return cost
}

// command returns all that a command prints, mails, and writes to $OUT.
func (s *Site) command(work *harness.Group, text string, to server) (answer []byte, cost Cost) {
	out := work.Path("out")
	harness.Check(os.Mkdir(out, 0o700))
	lookUp := func(name string) string {
		original, isCopy := map[string]string{"COPY": s.store(), "UNCOMPACTED": s.Path("uncompacted")}[name]
		switch {
		case isCopy:
			harness.Check(store.Backup(context.Background(), original, work.Path("copy")))
			return work.Path("copy")
		case name == "OUT":
			return out
		case name == "SERVER":
			return to.url
		}
		return s.variables[name]
	}
	var args []string
	for word := range strings.FieldsSeq(text) {
		args = append(args, os.Expand(word, lookUp))
	}
	printed, cost := s.programs.Run(work, []string{"STROBE_TOKEN=" + to.token}, args)
	answer = append([]byte(printed), s.mail.take()...)
	harness.Check(filepath.WalkDir(out, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			answer = append(answer, harness.Must(os.ReadFile(path))...)
		}
		return err
	}))
	return answer, cost
}

// Run returns what strobe prints, with some more variables in its environment.
func (p Programs) Run(work *harness.Group, environment, args []string) (string, Cost) {
	cmd := exec.Command(p.Rusage, append([]string{work.Path("rusage"), p.strobe()}, args...)...)
	cmd.Env = append([]string{"TZ=UTC", "TMPDIR=" + work.Dir, "STROBE_CLIENT_CONFIG=" + work.WriteFile("client.toml", "")}, environment...)
	answer := harness.Output(cmd)
	var microseconds, kib float64
	harness.Must(fmt.Sscan(string(harness.Must(os.ReadFile(work.Path("rusage")))), &microseconds, &kib))
	return answer, Cost{microseconds / 1000, kib / 1024}
}

// server is a program that answers HTTP, and a token for it.
type server struct {
	*harness.Process
	url, token string
}

// serve starts a server that has cached nothing.
func (s *Site) serve(work *harness.Group) server {
	if s.token == "" {
		s.token = s.createToken(s.store())
	}
	address := work.FreeAddress()
	p := work.Start("serve", exec.Command(s.programs.strobe(), "serve", "--data", s.store(), "--listen", address))
	p.AwaitListening()
	to := server{p, "http://" + address, s.token}
	to.request(http.MethodGet, "me") // which waits until it has started
	return to
}

func (s *Site) createToken(dir string) string {
	cmd := exec.Command(s.programs.strobe(), "token", "create", "--data", dir, "--user", "u1", "--role", "staff")
	return strings.TrimSpace(string(harness.Must(cmd.Output())))
}

// used returns the server's cost so far.
func (s server) used() Cost {
	return Cost{s.CPU().Seconds() * 1000, harness.Must(s.Memory()).Peak}
}

func (s server) request(method, route string) []byte {
	if !strings.HasPrefix(route, "/") {
		route = "/api/v1/" + route
	}
	request := harness.Must(http.NewRequest(method, s.url+route, nil))
	request.Header.Set("Authorization", "Bearer "+s.token)
	response := harness.Must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	body := harness.Must(io.ReadAll(response.Body))
	// A stream that fails ends in a line that says so.
	if response.StatusCode != http.StatusOK || bytes.Contains(body, []byte("\n"+`{"error":`)) {
		harness.Failf("%s %s: %s: %s", method, route, response.Status, body[max(0, len(body)-600):])
	}
	return body
}
