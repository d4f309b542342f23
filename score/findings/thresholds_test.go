package findings

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

func TestTheManualHasEveryKindAndDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/findings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range Kinds() {
		if !strings.Contains(string(manual), "| `"+kind+"` |") {
			t.Errorf("it lacks %s", kind)
		}
	}
	_, example, _ := strings.Cut(string(manual), "```toml\n[score]\n")
	example, _, _ = strings.Cut(example, "```")
	var documented struct{ Score Config }
	if _, err := toml.Decode("[score]\n"+example, &documented); err != nil {
		t.Fatal(err)
	}
	if c := documented.Score; c.Validate() != nil || len(c.Thresholds) != len(defaultThresholds()) || !maps.Equal(c.thresholds(), new(Config).thresholds()) {
		t.Errorf("it has %v", c.Thresholds)
	}
}
