package source

import (
	"os"
	"testing"

	"strobe/internal/testenv"
)

func TestASourceIsLackingOnlyWithoutAllOfItsPaths(t *testing.T) {
	env := Env{Root: "/"}
	if !Without("proc/no_driver", "sys/no_driver")(env) || Without("proc/no_driver", "proc/self")(env) {
		t.Error("one path that exists must be enough")
	}
}

func TestAModuleIsLackingOnlyWhereModulesAreShown(t *testing.T) {
	env := Env{Root: t.TempDir()}
	for _, c := range []struct {
		dir  string
		want bool
	}{{"proc", false}, {"sys/module/ext4", true}, {"sys/module/nfs", false}} {
		testenv.Check(t, os.MkdirAll(env.Path(c.dir), 0o755))
		if got := WithoutModule("nfs")(env); got != c.want {
			t.Errorf("with %s, it is %t", c.dir, got)
		}
	}
}
