package testenv

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// TB is what testing.TB and rapid.T share.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Check ends the test if there is an error.
func Check(t TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns a value, or panics with the error that came with it.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// WantError ends the test unless there is an error whose message has all the phrases.
func WantError(t TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got error %v, want one with %q", err, phrase)
		}
	}
}

// WantLines ends the test at the first line that differs.
func WantLines(t TB, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: got %d lines, want %d; from line %d on\ngot  %q\nwant %q",
				what, len(got), len(want), i, got[i:min(i+4, len(got))], want[i:min(i+4, len(want))])
		}
	}
}

// Contains fails the test for each phrase that text lacks.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%.20000s", phrase, text)
		}
	}
}

// ReadFile returns the content of a file that must be there.
func ReadFile(t TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Check(t, err)
	return string(content)
}
