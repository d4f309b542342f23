package testenv

import (
	"bytes"
	"flag"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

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
