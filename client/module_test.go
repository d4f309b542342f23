package client

import (
	"go/build"
	"os"
	"slices"
	"strings"
	"testing"
)

// An application inherits the module's Go version and all of its requirements.
func TestModuleNeedsOnlyGo122(t *testing.T) {
	text, err := os.ReadFile("go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{"module", "strobe/client", "go", "1.22"}; !slices.Equal(strings.Fields(string(text)), want) {
		t.Errorf("go.mod must say %q and nothing else, not:\n%s", want, text)
	}
}

// Packages net and os/user would link cgo into applications.
func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	for _, dir := range []string{".", "shm"} {
		pkg, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range slices.Concat(pkg.Imports, pkg.TestImports, pkg.XTestImports) {
			first, _, _ := strings.Cut(path, "/")
			foreign := strings.Contains(first, ".") || first == "strobe" && !strings.HasPrefix(path+"/", "strobe/client/")
			if foreign || first == "net" || path == "os/user" {
				t.Errorf("package %s imports %s", pkg.Name, path)
			}
		}
	}
}
