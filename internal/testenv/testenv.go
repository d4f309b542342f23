// Package testenv finds what tests need beyond Go, and skips those that lack it.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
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
