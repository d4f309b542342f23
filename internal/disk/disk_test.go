package disk_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/internal/testenv"
)

var check = testenv.Check

// Crash tests are only as good as the likeness of these two.
func TestRealAndSimulatedDisksAgree(t *testing.T) {
	for name, dir := range map[string]disk.Dir{"real": disk.OS(t.TempDir() + "/new"), "simulated": disktest.New()} {
		t.Run(name, func(t *testing.T) {
			check(t, disk.WriteFile(dir, "a/b/2", []byte("a longer text")))
			check(t, disk.WriteFile(dir, "a/b/2", []byte("text")))
			check(t, disk.WriteFile(dir, "a/b/1", nil))
			file, err := dir.Create("a/b/2")
			check(t, err)
			_, err = file.WriteAt([]byte("!"), 5)
			check(t, errors.Join(err, file.Close(), dir.Rename("a/b", "c/d")))
			if data, err := disk.ReadFile(dir, "c/d/2"); err != nil || string(data) != "text\x00!" {
				t.Errorf("got %q, %v", data, err)
			}
			if size, err := disk.Size(dir, "c/d/2"); err != nil || size != 6 {
				t.Errorf("got size %d, %v", size, err)
			}
			for folder, want := range map[string][]string{"c": {"d"}, "c/d": {"1", "2"}, "a/b": nil} {
				if names, err := dir.List(folder); err != nil || !slices.Equal(names, want) {
					t.Errorf("%s holds %q, %v, want %q", folder, names, err, want)
				}
			}
			check(t, errors.Join(dir.Remove("c"), dir.Remove("never/there")))
			if exists, err := disk.Exists(dir, "c/d/2"); exists || err != nil {
				t.Errorf("after Remove, Exists gives %v, %v", exists, err)
			}
			if err := dir.Rename("c", "e"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("renaming nothing gives %v", err)
			}
			for range 2 {
				unlock, err := dir.Lock("lock")
				check(t, err)
				if _, err := dir.Lock("lock"); !errors.Is(err, disk.ErrLocked) {
					t.Errorf("a second lock gives %v", err)
				}
				check(t, unlock())
			}
		})
	}
}

func TestFilesAreClosedToOthersAndLinksNotFollowed(t *testing.T) {
	dir := disk.OS(t.TempDir())
	check(t, disk.WriteFile(dir, "a/b", []byte("kept")))
	for _, name := range []string{"a", "a/b"} {
		if info, err := os.Stat(dir.Path(name)); err != nil || info.Mode().Perm()&0o027 != 0 {
			t.Errorf("%s: got %v, %v", name, info, err)
		}
	}
	check(t, os.Symlink("a/b", dir.Path("link")))
	if err := disk.WriteFile(dir, "link", nil); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("writing through a link gives %v", err)
	}
}

func TestReplaceJSONIsAtomic(t *testing.T) {
	old := strings.Repeat("old", 10)
	for seed := range 80 {
		d := disktest.New()
		check(t, disk.ReplaceJSON(d, "a/state", old))
		d.FailAfter(seed%8, syscall.EIO)
		want := "new"
		if disk.ReplaceJSON(d, "a/state", want) != nil {
			want = old
		}
		var got string
		if err := disk.ReadJSON(d.PowerCut(rand.New(rand.NewPCG(uint64(seed), 0))), "a/state", &got); err != nil || got != want {
			t.Errorf("seed %d: got %q, %v, want %q", seed, got, err, want)
		}
	}
}
