package cli

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestACommandIsTheSameWithoutTheOthers(t *testing.T) {
	help := func(parser *kong.Kong, words []string) string {
		var out strings.Builder
		parser.Stdout, parser.Exit = &out, func(int) {}
		_, _ = parser.Parse(append(words, "--help")) // it goes on to miss the required flags
		return out.String()
	}
	all := newParser(&commands{})
	for _, command := range all.Model.Leaves(true) {
		words := strings.Fields(command.Path())
		alone := newParser(grammarFor(words[0]))
		if n := len(alone.Model.Children); n != 1 {
			t.Errorf("%d commands are prepared for %s", n, command.Path())
		}
		if got, want := help(alone, words), help(all, words); got != want || !strings.Contains(got, command.Path()) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
