package units

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]float64{"32MiB": 32 << 20, "1.5 GB": 1.5e9, "7B": 7, "2kB": 2000, "": 0, "5": 0, "-1MB": 0, "1iB": 0, "MB": 0, "InfB": 0, "1Mb": 0} {
		if got, ok := Parse(text, "B"); ok != (want > 0) || ok && got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, ok, want)
		}
	}
}

func TestPrint(t *testing.T) {
	for got, want := range map[string]string{Binary(1536, "B"): "1.5 KiB", Binary(1000, "B"): "0.977 KiB", Decimal(999.6, "W"): "1 kW", Decimal(12.5e9, "B/s"): "12.5 GB/s"} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
