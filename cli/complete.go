package cli

import (
	"fmt"
	"slices"
	"strings"

	"strobe/importer"

	"github.com/alecthomas/kong"
)

type completeCommand struct {
	Words []string `arg:"" optional:"" freetext:"" help:"What follows strobe, ending in the word that is being typed."`
}

func (c *completeCommand) Run(ctx *kong.Context) error {
	if len(c.Words) == 0 {
		c.Words = []string{""}
	}
	typed, current := c.Words[:len(c.Words)-1], c.Words[len(c.Words)-1]
	for _, word := range completions(ctx.Model.Node, typed, strings.HasPrefix(current, "-")) {
		if strings.HasPrefix(word, current) {
			fmt.Println(word)
		}
	}
	return nil
}

// completions returns nothing where a file or any text may follow.
func completions(node *kong.Node, typed []string, wantsFlag bool) (words []string) {
	if slices.Contains(typed, "--") {
		return nil
	}
	// Bash makes three words of --flag=value.
	typed = slices.DeleteFunc(slices.Clone(typed), func(word string) bool { return word == "=" })
	for _, word := range typed {
		if at := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); at >= 0 {
			node = node.Children[at]
		}
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		name := "--" + flag.Name
		if len(typed) > 0 && typed[len(typed)-1] == name && !flag.IsBool() {
			return flagValues(flag)
		}
		if wantsFlag {
			words = append(words, name)
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			words = append(words, child.Name)
		}
	}
	return words
}

func flagValues(flag *kong.Flag) []string {
	switch {
	case flag.Enum != "":
		return flag.EnumSlice()
	case flag.Name == "set":
		return importer.OwnSets()
	}
	return nil
}
