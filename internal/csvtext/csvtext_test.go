package csvtext

import (
	"encoding/csv"
	"strings"
	"testing"
)

func TestTextStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "sda": "sda", "a|<script>": "a|<script>", "it's": "it's",
		"=1+1": "'=1+1", "-3": "'-3", "@a": "'@a", "'=": "''=", "'": "''",
		"a,b": `"a,b"`, "a;=b": `"a;=b"`, `="a"`: `"'=""a"""`, "a\nb": "\"a\nb\"", "  a": `"  a"`, "a\u00a0": "\"a\u00a0\"",
	} {
		line := string(Append([]byte("x,"), text))
		if line != "x,"+want {
			t.Errorf("%q: got %q, want %q", text, line[2:], want)
		}
		if record, err := csv.NewReader(strings.NewReader(line)).Read(); err != nil || Unguard(record[1]) != text {
			t.Errorf("%q came back as %q, %v", text, record, err)
		}
	}
	if got := Unguard("'tis"); got != "'tis" {
		t.Errorf("an apostrophe that guards nothing was lost: %q", got)
	}
}
