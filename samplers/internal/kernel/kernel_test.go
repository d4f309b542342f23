package kernel

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

type values = map[string]string

// examples holds sound files for each sampler.
func examples() map[string]values {
	return map[string]values{
		"pressure":   {"proc/pressure/io": pressureExample},
		"numa":       {numaDir + "/node0/meminfo": "\nNode 0 MemFree:  12 kB\n", numaDir + "/node0/numastat": "numa_hit 7\n"},
		"tcpip":      netExample(),
		"cpufreq":    cpufreqTree(2, 2),
		"interrupts": {"proc/interrupts": interruptsExample},
	}
}

func open(t testing.TB, def source.Definition, root string) source.Sampler {
	t.Helper()
	return sourcetest.Open(t, def, sourcetest.Env(def, root))
}

// openLive returns nil if this machine lacks the source.
func openLive(t testing.TB, def source.Definition) source.Sampler {
	t.Helper()
	s, err := def.Open(sourcetest.Env(def, "/"))
	if err != nil {
		t.Logf("%s cannot run on this machine: %v", def.Name, err)
		return nil
	}
	t.Cleanup(s.Close)
	return s
}

// expectBetween checks a sampler on this machine against an oracle that is
// asked before and after it, and gives counters by instance and metric.
func expectBetween(t *testing.T, def source.Definition, oracle func() map[[2]string]float64) {
	s := openLive(t, def)
	if s == nil {
		t.Skipf("needs a kernel that offers %s", def.Name)
	}
	before, r, after := oracle(), sourcetest.MustSample(t, s), oracle()
	for key, least := range before {
		if got, known := r.Value(key[0], key[1]).Float(); !known || got < least || got > after[key] {
			t.Errorf("%v is %v, want %v to %v", key, r.Value(key[0], key[1]), least, after[key])
		}
	}
	if len(before) == 0 {
		t.Error("the oracle has no values")
	}
	sourcetest.ExpectNoAllocs(t, s)
}

func rescan(t *testing.T, s source.Sampler) {
	t.Helper()
	if err := s.(source.Rescanner).Rescan(); err != nil {
		t.Fatal(err)
	}
}

// exporterValues returns what node_exporter made of its capture.
func exporterValues(t *testing.T) map[string]float64 {
	found := map[string]float64{}
	for line := range strings.Lines(string(testenv.Must(os.ReadFile(testenv.Capture(t, "node_exporter/expected/e2e-output.txt"))))) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			found[series] = value
		}
	}
	return found
}

func TestEveryCaptureIsReadOrAbsent(t *testing.T) {
	for _, root := range testenv.Must(filepath.Glob(testenv.Capture(t) + "/*")) {
		if info := testenv.Must(os.Stat(root)); !info.IsDir() {
			continue
		}
		for _, def := range Definitions() {
			if _, err := def.Open(sourcetest.Env(def, root)); !errors.Is(err, source.ErrAbsent) {
				sourcetest.MustSample(t, open(t, def, root))
			}
		}
	}
}

func TestDefinitions(t *testing.T) {
	for _, def := range Definitions() {
		if err := def.Schema().Validate(); err != nil {
			t.Error(err)
		}
		if _, err := def.Open(sourcetest.Env(def, t.TempDir())); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s under an empty root: %v", def.Name, err)
		}
		sourcetest.ExpectNoAllocs(t, open(t, def, sourcetest.Tree(t, examples()[def.Name])))
	}
}

func TestSpoiltFilesGiveNullsAndRecover(t *testing.T) {
	for how, spoil := range map[string]func(path string) error{
		"missing": func(string) error { return nil },
		"empty":   func(path string) error { return os.WriteFile(path, nil, 0o644) },
		"garbage": func(path string) error { return os.WriteFile(path, []byte("\x00\xff x: y\n"), 0o644) },
		"FIFO":    func(path string) error { return unix.Mkfifo(path, 0o644) },
	} {
		for _, def := range Definitions() {
			t.Run(def.Name+"/"+how, func(t *testing.T) {
				files := examples()[def.Name]
				root := sourcetest.Tree(t, files)
				s := open(t, def, root)
				want := fmt.Sprint(sourcetest.MustSample(t, s).Rows)
				for name := range files {
					if err := errors.Join(os.Remove(filepath.Join(root, name)), spoil(filepath.Join(root, name))); err != nil {
						t.Fatal(err)
					}
				}
				r := sourcetest.Sample(t, s)
				if r.Err == nil || slices.ContainsFunc(r.Rows, func(row metric.Row) bool { return slices.Contains(row.Known, true) }) {
					t.Errorf("got %v, with error %v", r.Rows, r.Err)
				}
				for name := range files {
					_ = os.Remove(filepath.Join(root, name))
				}
				sourcetest.Write(t, root, files)
				if got := fmt.Sprint(sourcetest.MustSample(t, s).Rows); got != want {
					t.Errorf("afterwards %s, want %s", got, want)
				}
			})
		}
	}
}

// fuzz replaces one file of a sampler's example after another.
func fuzz(f *testing.F, def source.Definition, options any) {
	files := examples()[def.Name]
	names := slices.Sorted(maps.Keys(files))
	for i, name := range names {
		f.Add(uint(i), files[name])
	}
	env := source.Env{Root: sourcetest.Tree(f, files), Options: options}
	f.Fuzz(func(t *testing.T, which uint, content string) {
		name := names[which%uint(len(names))]
		s := sourcetest.Open(t, def, env)
		sourcetest.MustSample(t, s)
		sourcetest.Write(t, env.Root, values{name: content})
		sourcetest.Sample(t, s)
		sourcetest.Write(t, env.Root, values{name: files[name]})
		sourcetest.MustSample(t, s)
	})
}

func FuzzPressure(f *testing.F)   { fuzz(f, pressure(), nil) }
func FuzzNUMA(f *testing.F)       { fuzz(f, numa(), nil) }
func FuzzTCPIP(f *testing.F)      { fuzz(f, tcpip(), &tcpipOptions{All: true}) }
func FuzzCPUFreq(f *testing.F)    { fuzz(f, cpufreq(), nil) }
func FuzzInterrupts(f *testing.F) { fuzz(f, interrupts(), nil) }

func benchmark(b *testing.B, s source.Sampler) {
	var table metric.Table
	_ = s.Sample(&table) // the first reading sizes the buffers
	b.ReportAllocs()
	for b.Loop() {
		if err := s.Sample(&table); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(table.Rows)*len(table.Schema.Metrics)), "values")
}

// BenchmarkSample reports stand-in=1 where it reads files of its own making.
func BenchmarkSample(b *testing.B) {
	trees := examples()
	trees["cpufreq"] = cpufreqTree(128, 64)
	for _, def := range Definitions() {
		b.Run(def.Name, func(b *testing.B) {
			s := openLive(b, def)
			if s == nil {
				s = open(b, def, sourcetest.Tree(b, trees[def.Name]))
				defer b.ReportMetric(1, "stand-in")
			}
			benchmark(b, s)
		})
	}
}
