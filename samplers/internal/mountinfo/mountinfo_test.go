package mountinfo

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestRead(t *testing.T) {
	const disk = `28 25 8:2 /jobs /local\040disk rw shared:1 - ext4 /dev/sda2 rw,quota` + "\n"
	want := []Mount{{"28", "25", "8:2", "/jobs", "/local disk", "ext4", "/dev/sda2", "rw,quota"}}
	fuseAt := func(depth int) string { return "9 25 0:9 / " + strings.Repeat("/a", depth) + " rw - fuse x rw\n" }
	for name, c := range map[string]struct {
		before string
		err    error
	}{
		"alone":                         {},
		"after garbage":                 {"garbage\n", source.ErrMalformed},
		"after a path too long to open": {fuseAt(2048), nil},
		"after a path too long to hold": {fuseAt(1 << 20), nil},
	} {
		root := sourcetest.Tree(t, map[string]string{"mountinfo": c.before + disk})
		if got, err := Read(source.NewFile(root + "/mountinfo")); !slices.Equal(got, want) || !errors.Is(err, c.err) {
			t.Errorf("%s: got %.40v, %v", name, got, err)
		}
	}
}
