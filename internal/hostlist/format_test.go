package hostlist

import (
	"slices"
	"strings"
	"testing"
)

func TestHostListOf(t *testing.T) {
	for text, want := range map[string]string{
		"n1":                        "n1",
		"n003 login n001 n002 n005": "login,n[001-003,005]",
		"n10 n9 n8":                 "n[8-10]",
		"n08 n9 n09 n10":            "n[9,08-10]",
		"r1n1 r2n1 r1n2 7 8":        "[7-8],r1n[1-2],r2n1",
		"n99999999999999999999 n0000000000000001": "n0000000000000001,n99999999999999999999",
	} {
		names := strings.Fields(text)
		if got := Format(names); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
		list, err := Parse(want)
		if err != nil {
			t.Fatal(err)
		}
		expanded, err := list.Expand(len(names))
		slices.Sort(names)
		slices.Sort(expanded)
		if err != nil || !slices.Equal(expanded, names) {
			t.Errorf("%s reads back as %v, %v", want, expanded, err)
		}
	}
}
