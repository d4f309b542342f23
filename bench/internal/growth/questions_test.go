package growth

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
)

// The reference is generated from the declarations, and another test holds it to them.
func TestEveryCommandAndRouteIsMeasuredOrHasNoSize(t *testing.T) {
	var names []string
	for file, pattern := range map[string]string{"commands.md": `(?m)^## strobe (.+)$`, "routes.md": "(?m)^\\| \\[?`((?:GET|POST|PUT|DELETE) [^`]+)`"} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(testenv.ReadFile(t, "../../../docs/reference/"+file), -1) {
			names = append(names, match[1])
		}
	}
	for _, name := range names {
		pattern := regexp.MustCompile("^" + strings.NewReplacer("{ref}", "[^/?]+", "{name}", "[^/?]+").Replace(name) + "($|[ ?])")
		measured := slices.ContainsFunc(Questions, func(q Question) bool { return pattern.MatchString(q.Text) })
		if measured == (Sizeless[name] != "") {
			t.Errorf("%q must be either in Questions or in Sizeless", name)
		}
	}
	for name := range Sizeless {
		if !slices.Contains(names, name) {
			t.Errorf("%q is neither a command nor a route", name)
		}
	}
}
