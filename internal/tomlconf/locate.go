package tomlconf

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// keyPath leads to a value: strings are keys, and ints positions in lists.
type keyPath []any

func (p keyPath) with(step any) keyPath { return append(slices.Clip(p), step) }

// keys returns the path without its positions.
func (p keyPath) keys() (keys toml.Key) {
	for _, step := range p {
		if name, ok := step.(string); ok {
			keys = append(keys, name)
		}
	}
	return keys
}

func (p keyPath) String() string { return p.keys().String() }

// id tells paths apart, as String does not for positions in lists.
func (p keyPath) id() string { return fmt.Sprintf("%#v", []any(p)) }

func (p keyPath) existsIn(value any) bool {
	for _, step := range p {
		if name, ok := step.(string); ok {
			table, _ := value.(map[string]any)
			value = table[name] // TOML has no null
			continue
		}
		list := reflect.ValueOf(value)
		if list.Kind() != reflect.Slice || step.(int) >= list.Len() {
			return false
		}
		value = list.Index(step.(int)).Interface()
	}
	return value != nil
}

// locate returns the line that defines path, or failing that its nearest
// parent; 0 if there is none. The parser keeps positions to itself, so this
// looks for the last line that mentions the key, and before which the document
// parses without having it.
func locate(text string, tree map[string]any, path keyPath) int {
	for len(path) > 0 && !path.existsIn(tree) {
		path = path[:len(path)-1]
	}
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line := locateExactly(text, path); line > 0 {
			return line
		}
	}
	return 0
}

func locateExactly(text string, path keyPath) int {
	keys := path.keys()
	key := keys[len(keys)-1]
	type candidate struct{ line, start int }
	var candidates []candidate
	start := 0
	for i, line := range strings.SplitAfter(text, "\n") {
		if code, _, _ := strings.Cut(line, "#"); strings.Contains(code, key) {
			candidates = append(candidates, candidate{i + 1, start})
		}
		start += len(line)
	}
	// A binary search, which drops the lines that turn out to be inside a value.
	found := 0
	for len(candidates) > 0 {
		middle := len(candidates) / 2
		var before map[string]any
		switch _, err := toml.Decode(text[:candidates[middle].start], &before); {
		case err != nil:
			candidates = slices.Delete(candidates, middle, middle+1)
		case path.existsIn(before):
			candidates = candidates[:middle]
		default:
			found, candidates = candidates[middle].line, candidates[middle+1:]
		}
	}
	return found
}
