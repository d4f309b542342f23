package textfile

import (
	"strings"
	"testing"
)

func TestEveryReaderGivesTheSameText(t *testing.T) {
	var decoder Decoder
	for file, want := range map[string]string{
		"":                           "",
		"1":                          "1",
		"é\ufffd\xe9":                "é\ufffd\xe9",
		"\ufeff":                     "",
		"\ufeffé=1":                  "é=1",
		"\xff\xfe\xe9\x00=\x001\x00": "é=1",
		"\xfe\xff\x00\xe9\x00=\x001": "é=1",
		"\xff\xfe1\x002":             "1\ufffd",
		"\xff\xfe" + strings.Repeat("\x41\x6d", 5000): strings.Repeat("流", 5000),
	} {
		lines, err := Open(strings.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		line, _ := lines.Next()
		for _, got := range []string{line, Text([]byte(file)), string(decoder.Text([]byte(file)))} {
			if got != want {
				t.Errorf("%.40q: got %.40q, want %.40q", file, got, want)
			}
		}
	}
	file := []byte("\ufeff42\n")
	if allocations := testing.AllocsPerRun(10, func() { decoder.Text(file) }); allocations > 0 {
		t.Errorf("a Decoder allocates %v times", allocations)
	}
}
