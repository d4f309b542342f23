// Package sourcetest helps to test samplers against trees of files.
package sourcetest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// Tree writes files, keyed by relative path, under a new root and returns it.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	Write(t, root, files)
	return root
}

// Write adds or replaces files under root.
func Write(t testing.TB, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		testenv.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testenv.Check(t, os.WriteFile(path, []byte(content), 0o644))
	}
}

// Copy returns a copy of a tree that the test may change.
func Copy(t testing.TB, root string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.Check(t, os.CopyFS(dir, os.DirFS(root)))
	return dir
}

// Env returns the environment that def has by default under root.
func Env(def source.Definition, root string) source.Env {
	env := source.Env{Root: root, Interval: time.Second}
	if def.Options != nil {
		env.Options = def.Options()
	}
	return env
}

// Open opens a sampler, which is closed when the test ends.
func Open(t testing.TB, def source.Definition, env source.Env) source.Sampler {
	t.Helper()
	sampler, err := def.Open(env)
	if err != nil {
		t.Fatalf("open %s: %v", def.Name, err)
	}
	t.Cleanup(sampler.Close)
	return sampler
}

// Result is what one call to Sample gave.
type Result struct {
	metric.Table
	Err error
	t   testing.TB
}

// Sample takes a reading, and fails the test if it could not be stored.
func Sample(t testing.TB, sampler source.Sampler) *Result {
	t.Helper()
	r := &Result{t: t}
	r.Err = sampler.Sample(&r.Table)
	if len(r.Rows) == 0 || len(r.Schema.Metrics) == 0 {
		return r
	}
	testenv.Check(t, r.Schema.Validate())
	for _, m := range r.Schema.Metrics {
		if !strings.HasSuffix(m.Name, m.Unit) {
			t.Errorf("metric %s does not end in its unit, %s", m.Name, m.Unit)
		}
	}
	for _, row := range r.Rows {
		if row.Len() != len(r.Schema.Metrics) {
			t.Fatalf("row %q has %d values for %d metrics", row.Instance, row.Len(), len(r.Schema.Metrics))
		}
	}
	return r
}

// MustSample is Sample for a reading that has to succeed.
func MustSample(t testing.TB, sampler source.Sampler) *Result {
	t.Helper()
	r := Sample(t, sampler)
	testenv.Check(t, r.Err)
	return r
}

// Instances returns the rows' instances, in order.
func (r *Result) Instances() []string {
	var names []string
	for _, row := range r.Rows {
		names = append(names, row.Instance)
	}
	return names
}

// ExpectInstances checks the rows' instances, in order.
func (r *Result) ExpectInstances(want ...string) {
	r.t.Helper()
	if got := r.Instances(); !slices.Equal(got, want) {
		r.t.Errorf("instances = %q, want %q", got, want)
	}
}

// Value returns one value, and fails the test if there is no such row or column.
func (r *Result) Value(instance, name string) metric.Value {
	r.t.Helper()
	for _, row := range r.Rows {
		if column := r.Schema.Index(name); row.Instance == instance && column >= 0 {
			return row.Get(column, r.Schema.Metrics[column].Type)
		}
	}
	r.t.Fatalf("no %s for instance %q among %q", name, instance, r.Instances())
	return metric.Value{}
}

// Expect checks values of one instance, as they print. Null is "".
func (r *Result) Expect(instance string, want map[string]string) {
	r.t.Helper()
	for name, value := range want {
		if got := r.Value(instance, name).String(); got != value {
			r.t.Errorf("%s %s = %q, want %q", instance, name, got, value)
		}
	}
}

// ExpectNoAllocs fails the test if sampling allocates in the steady state.
func ExpectNoAllocs(t testing.TB, sampler source.Sampler) {
	t.Helper()
	var table metric.Table
	sample := func() { _ = sampler.Sample(&table) }
	sample()
	if allocs := testing.AllocsPerRun(20, sample); allocs != 0 {
		t.Errorf("a reading allocates %v times", allocs)
	}
}
