// Package testenv finds what tests need beyond Go, and skips those that lack it.
package testenv

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Missing skips a test for lack of something that could have been provided.
// With STROBE_NO_SKIP set, as in CI, it fails the test instead.
func Missing(t testing.TB, needs string) {
	t.Helper()
	if os.Getenv("STROBE_NO_SKIP") != "" {
		t.Fatalf("needs %s, and STROBE_NO_SKIP is set", needs)
	}
	// go test shows a skip's reason only with -v, so `make test` collects them here.
	if list, err := os.OpenFile(os.Getenv("STROBE_SKIP_LIST"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintln(list, "skipped for lack of", needs)
		list.Close()
	}
	t.Skipf("needs %s", needs)
}

// Capture returns a path within the folder of captures from real machines.
func Capture(t testing.TB, elements ...string) string {
	t.Helper()
	dir := os.Getenv("STROBE_CAPTURES")
	if dir == "" {
		Missing(t, "STROBE_CAPTURES set to the folder of captures")
	}
	path := filepath.Join(dir, filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("STROBE_CAPTURES: %v", err)
	}
	return path
}

// Program returns the path of a program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Root skips the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// SeedRapid is a TestMain for property tests. They run with a fixed seed,
// unless -rapid.seed or RAPID_SEED gives another, and leave no files behind.
func SeedRapid(m *testing.M) {
	flag.Parse()
	settings := map[string]string{"rapid.nofailfile": "true"}
	if os.Getenv("RAPID_SEED") == "" {
		settings["rapid.seed"] = "1"
	}
	flag.Visit(func(f *flag.Flag) { delete(settings, f.Name) })
	for name, value := range settings {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// Eventually waits until a condition holds. The deadline only ends a test that
// is stuck, and says nothing about speed.
func Eventually(t TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := 200 * time.Microsecond; !holds(); pause = min(pause*5/4, 2*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// Log collects what is logged, from any goroutine.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count returns how often a phrase has been logged.
func (l *Log) Count(phrase string) int { return strings.Count(l.String(), phrase) }

// Await waits until a phrase has been logged.
func (l *Log) Await(t testing.TB, phrase string) {
	t.Helper()
	Eventually(t, "a log line with "+phrase, func() bool { return l.Count(phrase) > 0 })
}
