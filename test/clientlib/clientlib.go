// Package clientlib builds the C library, and programs that use it, for tests.
package clientlib

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// Compiler flags. Warnings are errors with all of them.
const (
	Plain     = "-O2"
	Sanitized = "-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
	Threads   = "-O1 -g -fsanitize=thread"
)

// Source returns a path within the repository. It lists the directory, so that
// go test does not reuse a result after a change there.
func Source(t testing.TB, path string) string {
	t.Helper()
	path = filepath.Join(filepath.Dir(strings.TrimSpace(Run(t, "go", "env", "GOMOD"))), path)
	_, _ = os.ReadDir(path) // a missing one shows when it is used
	return path
}

// Run returns the standard output of a command that must succeed.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", cmd.Args, err, output, &stderr)
	}
	return string(output)
}

// Library is a build of the C client.
type Library struct {
	// Dir holds what has been built.
	Dir, source string
	flags       []string
}

// Build builds the named files of the library, such as libstrobe.a.
func Build(t testing.TB, flags string, files ...string) Library {
	t.Helper()
	return BuildFrom(t, Source(t, "client/c"), flags, files...)
}

// BuildFrom is Build for the sources in another directory.
func BuildFrom(t testing.TB, source, flags string, files ...string) Library {
	t.Helper()
	testenv.Program(t, "cc")
	l := Library{t.TempDir(), source, strings.Fields(flags + " -Werror")}
	args := []string{"-C", l.source, "BUILD=" + l.Dir, "CFLAGS=" + strings.Join(l.flags, " ")}
	for _, file := range files {
		args = append(args, filepath.Join(l.Dir, file))
	}
	Run(t, "make", args...)
	return l
}

// Compile returns the path of a program that is linked with libstrobe.a.
func (l Library) Compile(t testing.TB, compiler string, args ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	Run(t, compiler, slices.Concat(l.flags, []string{"-Wall", "-Wextra", "-I", l.source, "-o", program},
		args, []string{filepath.Join(l.Dir, "libstrobe.a"), "-pthread", "-lm"})...)
	return program
}

// Python returns a command that runs a script with the client on its path.
func Python(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "python3"), append([]string{"-B"}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Dir(Source(t, "client/python/strobe")))
	return cmd
}
