package tomlconf

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"strobe/internal/units"
)

type section struct {
	Name     string        `toml:"name"`
	Interval time.Duration `toml:"interval"`
	Count    uint8         `toml:"count"`
	Ratio    float64       `toml:"ratio"`
	On       *bool         `toml:"on"`
	Hosts    []string      `toml:"hosts"`
	Size     units.Size    `toml:"size"`
}

func (s *section) Validate() error {
	if s.Count == 13 {
		return Invalid("count", "is unlucky")
	}
	return nil
}

type other struct {
	Colour string `toml:"colour"`
}

type document struct {
	Main    section        `toml:"main"`
	Other   other          `toml:"other"`
	Rules   []section      `toml:"rule"`
	Limits  map[string]int `toml:"limits"`
	Plugins Tables         `toml:"plugins"`
	Theirs  Ignored        `toml:"theirs"`
}

func defaults() document {
	return document{Main: section{Name: "default"}, Plugins: Tables{"alpha": {&section{}, &other{}}}}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = `[main]
interval = "100ms"
ratio = 2
on = false
hosts = [
  "a", # the first
  "b",
]
size = "1.5 KiB"
[limits]
x = 3
[plugins.alpha]
count = 4
colour = "é"
[theirs]
anything = [1]
`
	want, off := defaults(), false
	want.Main = section{Name: "default", Interval: 100 * time.Millisecond, Ratio: 2, On: &off, Hosts: []string{"a", "b"}, Size: 1536}
	want.Limits, want.Plugins = map[string]int{"x": 3}, Tables{"alpha": {&section{Count: 4}, &other{"é"}}}
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, text := range map[string]string{"clean": clean, "BOM and CRLF": "\ufeff" + windows, "UTF-16": utf16} {
		got := defaults()
		if err := Parse("f.toml", []byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		"# intervl\n[main]\nintervl = '1s'":    `f.toml:3: main.intervl: unknown key; the nearest valid key is "interval"`,
		"\ufeff[main]\r\n\r\nName = 'x'\r\n":   `f.toml:3: main.Name: unknown key; the nearest valid key is "name"`,
		"\n[mian]\nname = 'x'":                 `f.toml:2: mian: unknown key; the nearest valid key is "main"`,
		"[main]\ncolour = 'x'":                 `"colour" belongs under [other]`,
		"[plugins.alpah]":                      `f.toml:1: plugins.alpah: unknown key; the nearest valid key is "alpha"`,
		"[main]\ninterval = 100":               `f.toml:2: main.interval: must be a duration with its unit`,
		"[main]\ninterval = 'fast'":            `not the text "fast"`,
		"[main]\non = 'yes'":                   `f.toml:2: main.on: must be true or false`,
		"[main]\nhosts = 'a'":                  `f.toml:2: main.hosts: must be a list`,
		"[main]\nhosts = [\n'hosts',\n2]":      `f.toml:2: main.hosts: must be text in quotes, not 2`,
		"[main]\ncount = 256":                  `f.toml:2: main.count: 256 is out of range`,
		"[main]\nratio = nan":                  `f.toml:2: main.ratio: must be a number`,
		"[main]\nsize = '3 parsecs'":           `f.toml:2: main.size: "3 parsecs" is not a size`,
		"[rule]":                               `f.toml:1: rule: must be written with double brackets, [[rule]]`,
		"main = 1":                             `f.toml:1: main: must be a [table], not 1`,
		"\nmain = { count = 13 }":              `f.toml:2: main.count: is unlucky`,
		"main.name = 'count'\nmain.count = 13": `f.toml:2: main.count: is unlucky`,
		"[[rule]]\ncount=1\n[[rule]]\ncount=13\n[[rule]]\ncount=2": `f.toml:4: rule.count: is unlucky`,
		"[main]\nname = \nratio = 1":                               `f.toml:2: `,
		"[main]\nname = 'a'\nname = 'b'":                           `f.toml:3: Key 'main.name' has already been defined`,
		"[main]\nratio = 'x'\n[other]\ncolor = 1":                  "f.toml:2: main.ratio: must be a number, not the text \"x\"\nf.toml:4: other.color",
	} {
		target := defaults()
		if err := Parse("f.toml", []byte(text), &target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestDefaultsAreValidatedToo(t *testing.T) {
	target := defaults()
	target.Main.Count = 13
	if err := Parse("f.toml", nil, &target); err == nil || err.Error() != "f.toml: main.count: is unlucky" {
		t.Errorf("got %v", err)
	}
}

func TestEndlessFileIsRefused(t *testing.T) {
	target := defaults()
	if err := Load("/dev/zero", &target); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[main]\nhosts = ['a']\n[[rule]]\ncount = 13\n[plugins.alpha]\nx = {}")
	f.Fuzz(func(t *testing.T, text string) {
		target := defaults()
		if err := Parse("f.toml", []byte(text), &target); err != nil && !strings.HasPrefix(err.Error(), "f.toml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func TestFieldWithADashIsNoKey(t *testing.T) {
	var target struct {
		Hidden string `toml:"-"`
	}
	if err := Parse("f.toml", []byte("- = 'x'"), &target); err == nil || !strings.Contains(err.Error(), "unknown key") {
		t.Errorf("got %+v, %v", target, err)
	}
}
