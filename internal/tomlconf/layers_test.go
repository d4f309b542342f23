package tomlconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type layered struct {
	Node struct {
		Name string `toml:"name"`
		Rack string `toml:"rack"`
	} `toml:"node"`
	Only  []string      `toml:"only"`
	Rules []layeredRule `toml:"rule"`
}

type layeredRule struct {
	Size int `toml:"size"`
}

func (r *layeredRule) Validate() error {
	if r.Size < 0 {
		return Invalid("size", "is negative")
	}
	return nil
}

func loadLayers(t *testing.T, host string, files map[string]string) (got layered, dir string, err error) {
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if strings.Contains(name, "open") {
			_ = os.Chmod(path, 0o666)
		}
	}
	layers := Layers{Path: filepath.Join(dir, "main.toml"), DropIns: "conf.d", Host: host, NameTable: "node", Scratch: func() any { return new(layered) }}
	err = layers.Load(&got)
	return got, dir, err
}

func TestLayersApplyInOrder(t *testing.T) {
	files := map[string]string{
		"main.toml":             "only = ['a', 'b']\n[node]\nrack = 'main'\n[[rule]]\nsize = 1\n[[host]]\nnames = 'gpu[01-04]'\nnode.rack = 'gpu'\n[[host.rule]]\nsize = 4\n",
		"conf.d/20-b.toml":      "only = ['c']\n[[rule]]\nsize = 3\n",
		"conf.d/10-a.toml":      "\ufeffonly = ['x']\r\n[node]\r\nrack = 'site'\r\n[[rule]]\r\nsize = 2\r\n",
		"conf.d/a.toml.rpmsave": "nonsense",
		"conf.d/.#a.toml":       "nonsense",
	}
	var want layered
	want.Node.Rack, want.Only, want.Rules = "site", []string{"c"}, []layeredRule{{1}, {2}, {3}}
	if got, _, err := loadLayers(t, "gpu05", files); err != nil || !cmp.Equal(got, want) {
		t.Errorf("another host: %v\n%s", err, cmp.Diff(want, got))
	}
	want.Node.Rack, want.Rules = "gpu", append(want.Rules, layeredRule{4})
	if got, _, err := loadLayers(t, "gpu04", files); err != nil || !cmp.Equal(got, want) {
		t.Errorf("a listed host: %v\n%s", err, cmp.Diff(want, got))
	}
	files["conf.d/30-name.toml"], want.Node.Name = "node.name = 'gpu01'", "gpu01"
	if got, _, err := loadLayers(t, "other", files); err != nil || !cmp.Equal(got, want) {
		t.Errorf("a configured name: %v\n%s", err, cmp.Diff(want, got))
	}
}

func TestLayersBlameTheRightFile(t *testing.T) {
	const main = "[node]\nrack = 'a'\n[[rule]]\nsize = 1\n"
	for _, c := range []struct{ name, text, want string }{
		{"a", "\n\n[node]\nrack = 7", "conf.d/a.toml:4: node.rack: must be text in quotes, not 7"},
		{"a", "[[rule]]\nsize = 2\n[[rule]]\nsize = -1", "conf.d/a.toml:4: rule.size: is negative"},
		{"a", "[node", "conf.d/a.toml:1: "},
		{"a", "[[host]]\nnames = 'n1'\n[[host.rule]]\nsize = -1", "conf.d/a.toml:4: host.rule.size: is negative"},
		{"a", "[[host]]\nnames = 'n2'\n[host.node]\nrak = 'b'", `conf.d/a.toml:4: host.node.rak: unknown key; the nearest valid key is "rack"`},
		{"a", "[[host]]\nnames = 'n[1'", "conf.d/a.toml:2: host.names: "},
		{"a", "[[host]]\nonly = []", "conf.d/a.toml:1: host.names: must be a host list"},
		{"a", "[host]\nnames = 'n1'", "conf.d/a.toml:1: host: must be written with double brackets"},
		{"open", "", "every user can change "},
	} {
		_, dir, err := loadLayers(t, "n1", map[string]string{"main.toml": main, "conf.d/" + c.name + ".toml": c.text})
		if err == nil || !strings.HasPrefix(strings.TrimPrefix(err.Error(), dir+"/"), c.want) {
			t.Errorf("%q gave %v, want %s", c.text, err, c.want)
		}
	}
}

func TestListsOfTablesAreJoinedHoweverTheyAreWritten(t *testing.T) {
	files := map[string]string{
		"main.toml":     "rule = [{size = 1}]",
		"conf.d/a.toml": "[[rule]]\nsize = 2",
		"conf.d/b.toml": "rule = [{size = 3}]\nhost = [{names = 'n1', rule = [{size = 4}]}]",
	}
	if got, _, err := loadLayers(t, "n1", files); err != nil || !cmp.Equal(got.Rules, []layeredRule{{1}, {2}, {3}, {4}}) {
		t.Errorf("%v, %v", got.Rules, err)
	}
	files["conf.d/c.toml"] = "rule = []"
	if got, _, err := loadLayers(t, "n2", files); err != nil || len(got.Rules) != 0 {
		t.Errorf("an empty list left %v, %v", got.Rules, err)
	}
}
