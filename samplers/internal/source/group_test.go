package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"strobe/metric"
)

func groupOf(t *testing.T, paths *[]string) *group {
	t.Helper()
	schema := &metric.Schema{Set: "test", Metrics: []metric.Metric{Gauge("", "bytes", "")}}
	sampler, err := OpenGroup(func(Env) (*metric.Schema, []Member, error) {
		var members []Member
		for _, path := range *paths {
			m := Member{Instance: path}
			m.Add(0, Times(1), path)
			members = append(members, m)
		}
		return schema, members, nil
	}, "files", "proc")(Env{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sampler.Close)
	return sampler.(*group)
}

func TestGroupKeepsFilesOpenUntilTheirInstanceGoes(t *testing.T) {
	paths := []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"}
	g := groupOf(t, &paths)
	if err := g.Sample(new(metric.Table)); err != nil {
		t.Fatal(err)
	}
	stays, goes := g.members[0].Attributes[0].file, g.members[1].Attributes[0].file
	paths = paths[:1]
	if err := g.Rescan(); err != nil {
		t.Fatal(err)
	}
	if g.members[0].Attributes[0].file != stays || stays.fd < 0 || goes.fd >= 0 {
		t.Errorf("descriptors are %d and %d; want the first kept and the second closed", stays.fd, goes.fd)
	}
}

func TestGroupReportsEINVALOnlyFromAFileThatHasWorked(t *testing.T) {
	const refuses = "/sys/class/net/lo/speed"
	if _, err := os.ReadFile(refuses); !errors.Is(err, unix.EINVAL) {
		t.Skipf("needs %s to give EINVAL, not %v", refuses, err)
	}
	link := filepath.Join(t.TempDir(), "value")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.WriteFile(link, []byte("7\n"), 0o644))
	g := groupOf(t, &[]string{refuses, link})
	var table metric.Table
	check(g.Sample(&table))
	if table.Rows[0].Known[0] || table.Rows[1].Bits[0] != 7 {
		t.Errorf("rows = %v, want null and 7", table.Rows)
	}
	check(os.Remove(link))
	check(os.Symlink(refuses, link))
	if err := g.Sample(&table); !errors.Is(err, unix.EINVAL) || table.Rows[1].Known[0] {
		t.Errorf("got %v and %v, want EINVAL and null", err, table.Rows[1])
	}
}

func TestDenialGivesTheFixWithoutAllocating(t *testing.T) {
	var d Denial
	var blocked *BlockedError
	denied := &fs.PathError{Op: "open", Path: "x", Err: unix.EACCES}
	if !errors.As(d.Explain(denied), &blocked) || blocked.Fix != FixReadAccess {
		t.Error("EACCES has no fix")
	}
	if allocs := testing.AllocsPerRun(5, func() { _ = d.Explain(denied) }); allocs != 0 {
		t.Errorf("a repeated denial allocates %v times", allocs)
	}
	if errors.As(d.Explain(&fs.PathError{Op: "read", Path: "x", Err: unix.EPERM}), &blocked) {
		t.Error("a driver's EPERM was taken for a missing capability")
	}
}
