package source

import "testing"

func TestASourceIsLackingOnlyWithoutAllOfItsPaths(t *testing.T) {
	env := Env{Root: "/"}
	if !Without("proc/no_driver", "sys/no_driver")(env) || Without("proc/no_driver", "proc/self")(env) {
		t.Error("one path that exists must be enough")
	}
}
