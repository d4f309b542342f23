package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) List {
	t.Helper()
	l, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestExpand(t *testing.T) {
	for text, names := range map[string]string{
		"login1":                           "login1",
		"d09n04s[01-02],d13n[03,05,07-08]": "d09n04s01 d09n04s02 d13n03 d13n05 d13n07 d13n08",
		"rack[0-1]_blade[9-10].ib":         "rack0_blade9.ib rack0_blade10.ib rack1_blade9.ib rack1_blade10.ib",
		"n[098-100]":                       "n098 n099 n100",
		"n[09-10,9]":                       "n09 n10 n9",
		"[1-2][0,00]":                      "10 100 20 200",
		"b , a[1, 2],b":                    "b a1 a2 b",
	} {
		want, l := strings.Fields(names), parse(t, text)
		if got, err := l.Expand(len(want)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s = %v, %v; want %v", text, got, err, want)
		}
		if _, err := l.Expand(len(want) - 1); err == nil {
			t.Errorf("%s was expanded beyond the limit", text)
		}
	}
	for _, text := range []string{"n*", "a,n?", "n[0-999999999999999999][0-999999999999999999]"} {
		if _, err := parse(t, text).Expand(1000); err == nil {
			t.Errorf("%s was expanded", text)
		}
	}
}

func TestContains(t *testing.T) {
	for _, c := range []struct{ text, in, out string }{
		{"n[01-16]", "n01 n09 n16", "n1 n001 n00 n17 n n01x xn01 N01"},
		{"n[8-120]", "n8 n10 n120", "n08 n010 n7 n121"},
		{"n[01-200]", "n01 n99 n100", "n1 n099"},
		{"n[0-1]", "n0", "n00"},
		{"n[1-20][1-3]5", "n115 n2035", "n15 n2135 n145"},
		{"gpu*,login?", "gpu gpu01 login1", "login login12 agpu"},
		{"r[1-2]*-ib", "r1-ib r25n3-ib-ib", "r3-ib r1-ib0"},
		{"n[0-999999999999999999]", "n999999999999999999", "n18446744073709551617"},
		{"*", strings.Repeat("a", 128), strings.Repeat("a", 129)},
		// Backtracking would not finish these.
		{strings.Repeat("*a", 40) + "b", strings.Repeat("a", 127) + "b", strings.Repeat("a", 128)},
		{strings.Repeat("[1-11]", 60) + "b", strings.Repeat("1", 90) + "b", strings.Repeat("1", 90) + "c"},
	} {
		l := parse(t, c.text)
		for _, name := range strings.Fields(c.in) {
			if !l.Contains(name) {
				t.Errorf("%s lacks %s", c.text, name)
			}
		}
		for _, name := range append(strings.Fields(c.out), "") {
			if l.Contains(name) {
				t.Errorf("%s contains %q", c.text, name)
			}
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "empty",
		"a,,b":                              "empty",
		"a,":                                "empty",
		"n[1-2":                             "not closed",
		"n1]":                               `cannot hold "]"`,
		"a b":                               `cannot hold " "`,
		"nö":                                `cannot hold "ö"`,
		"n[]":                               "not a number",
		"n[a-c]":                            "not a number",
		"n[1-]":                             "not a number",
		"n[[1]]":                            "not a number",
		"n[1-2-3]":                          "not a number",
		"n[1000000000000000000]":            "not a number",
		"n[5-3]":                            "backwards",
		strings.Repeat("n", 127) + "[1-10]": "at most 128 bytes",
		strings.Repeat("n,", 1<<19) + "n":   "at most 1048576 bytes",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: error %v, want %q", text, err, want)
		}
	}
}

func TestText(t *testing.T) {
	var l List
	if l.Contains("n1") {
		t.Error("the zero List is not empty")
	}
	if l.UnmarshalText([]byte("n[1-2]")) != nil || l.UnmarshalText([]byte("n[")) == nil {
		t.Error("UnmarshalText disagrees with Parse")
	}
	if text, _ := l.MarshalText(); string(text) != "n[1-2]" || l.String() != "n[1-2]" || !l.Contains("n1") {
		t.Errorf("the list is %q", text)
	}
}

func FuzzContainsAgreesWithExpand(f *testing.F) {
	f.Add("d09n04s[01-02],d13n[03,05,07-08,16]", "d13n7")
	f.Add("r[0-11][08-101]x", "r1101x")
	f.Fuzz(func(t *testing.T, text, probe string) {
		l, err := Parse(text)
		if err != nil {
			return
		}
		contains := l.Contains(probe)
		names, err := l.Expand(2000)
		if err != nil {
			return
		}
		if contains != slices.Contains(names, probe) {
			t.Errorf("Contains(%q) = %v", probe, contains)
		}
		for _, name := range names {
			if !l.Contains(name) {
				t.Fatalf("%q was expanded, but is not contained", name)
			}
		}
	})
}
