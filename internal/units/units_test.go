package units

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]float64{"32MiB": 32 << 20, "1.5 GB": 1.5e9, "7B": 7, "2kB": 2000, "": 0, "5": 0, "-1MB": 0, "1iB": 0, "MB": 0, "InfB": 0, "1Mb": 0} {
		if got, ok := Parse(text, "B"); ok != (want > 0) || ok && got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, ok, want)
		}
	}
}
