package pages

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/internal/units"
	"strobe/internal/words"
)

// formatCases has, for each function of amounts.js, lists of its arguments followed by the text that it must return.
type formatCases map[string][][]any

func loadFormatCases(t *testing.T) formatCases {
	content, err := os.ReadFile("testdata/formats.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases formatCases
	if err := json.Unmarshal(content, &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func (cases formatCases) check(t *testing.T, format func(name string, index int, args []any) string) {
	for name, list := range cases {
		for i, c := range list {
			args, want := c[:len(c)-1], c[len(c)-1]
			if got := format(name, i, args); got != want {
				t.Errorf("%s%v is %q, want %q", name, args, got, want)
			}
		}
	}
}

func TestFormatsInGo(t *testing.T) {
	ofNumber := map[string]func(float64) string{
		"number": units.FormatNumber, "percent": units.FormatPercent, "energy": units.FormatEnergy,
		"hours": units.FormatHours, "duration": units.FormatSeconds,
	}
	loadFormatCases(t).check(t, func(name string, _ int, args []any) string {
		switch name {
		case "amount":
			return units.FormatAmount(args[0].(float64), args[1].(string))
		case "count":
			return words.Count(int(args[0].(float64)), args[1].(string))
		case "words":
			return words.Title(args[0].(string))
		}
		return ofNumber[name](args[0].(float64))
	})
}

func TestFormatsInJavaScript(t *testing.T) {
	const script = `
		import { readFileSync } from "node:fs";
		const formats = await import("data:text/javascript;base64," + readFileSync("static/amounts.js", "base64"));
		const cases = Object.entries(JSON.parse(readFileSync("testdata/formats.json")));
		console.log(JSON.stringify(Object.fromEntries(cases.map(([name, list]) => [name, list.map((c) => formats[name](...c.slice(0, -1)))]))));`
	node := exec.Command(testenv.Program(t, "node"), "--input-type=module")
	node.Stdin, node.Stderr = strings.NewReader(script), t.Output()
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	var results map[string][]string
	if err := json.Unmarshal(output, &results); err != nil {
		t.Fatal(err)
	}
	loadFormatCases(t).check(t, func(name string, index int, _ []any) string { return results[name][index] })
}
