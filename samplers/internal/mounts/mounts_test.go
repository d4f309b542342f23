package mounts

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

type files = map[string]string

func open(t *testing.T, def source.Definition, root string, filter source.Filter) source.Sampler {
	t.Helper()
	env := sourcetest.Env(def, root)
	env.Filter = filter
	return sourcetest.Open(t, def, env)
}

// expectRows takes a reading, and checks its instances and what its error
// mentions. With no complaint, it must have no error.
func expectRows(t *testing.T, sampler source.Sampler, complaint string, instances ...string) *sourcetest.Result {
	t.Helper()
	r := sourcetest.Sample(t, sampler)
	if (r.Err == nil) != (complaint == "") || !strings.Contains(fmt.Sprint(r.Err), complaint) {
		t.Errorf("error = %v, want %q", r.Err, complaint)
	}
	if !slices.Equal(r.Instances(), instances) {
		t.Errorf("instances = %q, want %q", r.Instances(), instances)
	}
	return r
}

func TestAbsent(t *testing.T) {
	for _, tree := range []files{{}, {
		ownStats:              "device /dev/sda1 mounted on / with fstype ext4\ndevice nfsd mounted on /proc/fs/nfsd with fstype nfsd\n",
		"proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n",
	}} {
		for _, def := range Definitions() {
			if _, err := def.Open(sourcetest.Env(def, sourcetest.Tree(t, tree))); !errors.Is(err, source.ErrAbsent) {
				t.Errorf("%s: %v, want absent", def.Name, err)
			}
		}
	}
}

// BenchmarkSample reads four NFS 4.2 mounts, and the capacity of the host's own mounts.
func BenchmarkSample(b *testing.B) {
	var stats string
	for i := range 4 {
		stats += nfsSection(fmt.Sprint("/nfs/", i), 1) + strings.Repeat("\t   LAYOUTGET: 0 0 0 0 0 0 0 0 0\n", 64)
	}
	tree := sourcetest.Tree(b, files{ownStats: stats, rpcFile: rpcSample})
	for _, def := range Definitions() {
		b.Run(def.Name, func(b *testing.B) {
			env := sourcetest.Env(def, tree)
			if def.Name == "filesystem" {
				env.Root = "/"
			}
			sampler := sourcetest.Open(b, def, env)
			r := sourcetest.Sample(b, sampler)
			b.ReportAllocs()
			for b.Loop() {
				r.Err = sampler.Sample(&r.Table)
			}
			if len(r.Rows) == 0 {
				b.Fatalf("no rows: %v", r.Err)
			}
			b.ReportMetric(float64(len(r.Rows)), "rows")
		})
	}
}

func FuzzMountstats(f *testing.F) { fuzzFile(f, nfs(), ownStats, nfsSection("/home", 1)) }

func FuzzRPC(f *testing.F) { fuzzFile(f, nfsRPC(), rpcFile, rpcSample) }

func fuzzFile(f *testing.F, def source.Definition, path, seed string) {
	f.Add(seed)
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		sourcetest.Write(t, root, files{path: seed})
		sampler := open(t, def, root, source.Filter{})
		sourcetest.Write(t, root, files{path: content})
		sourcetest.Sample(t, sampler)
	})
}

func FuzzMountinfo(f *testing.F) {
	f.Add(computeNode)
	f.Add("1 2 0:1 / /a rw - x y z\n2 1 0:2 / /a/\\04 rw - x y z\n")
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		sourcetest.Write(t, root, files{"mountinfo": content})
		all, _ := mountinfo.Read(source.NewFile(root + "/mountinfo"))
		chosen, _ := (&filesystemSampler{root: "/"}).choose(all)
		for _, m := range chosen {
			if !strings.HasPrefix(m.Point, "/") {
				t.Errorf("would ask for the relative path %q", m.Point)
			}
		}
	})
}
