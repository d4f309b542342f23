package tabular

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
)

func TestFormats(t *testing.T) {
	for format, want := range map[Format]string{
		Aligned: "" +
			"name                    value  note\n" +
			"größe    18446744073709551615  -\n" +
			"=a,\"b\"                   -0.5  \\x1b[2J\\n\n" +
			"sixteen                     -  x\n",
		CSV: "name,value,note\ngröße,18446744073709551615,\n\"'=a,\"\"b\"\"\",-0.5,\"\x1b[2J\n\"\nsixteen,,x\n",
		JSON: `{"name":"größe","value":18446744073709551615,"note":null}` + "\n" +
			`{"name":"=a,\"b\"","value":-0.5,"note":"\u001b[2J\n"}` + "\n" +
			`{"name":"sixteen","value":null,"note":"x"}` + "\n",
	} {
		var out strings.Builder
		w := New(&out, format, "name", "value", "note")
		err := errors.Join(
			w.Row(metric.TextValue("größe"), metric.UintValue(math.MaxUint64), metric.Value{}),
			w.Row(metric.TextValue(`=a,"b"`), metric.FloatValue(-0.5), metric.TextValue("\x1b[2J\n")),
		)
		w.Add(Texts("sixteen", "", "x")...)
		err = errors.Join(err, w.Flush())
		if err != nil || out.String() != want {
			t.Errorf("%s: %v\n%s\nwant\n%s", format, err, &out, want)
		}
	}
}

func TestNoRows(t *testing.T) {
	for format, want := range map[Format]string{Aligned: "a  b\n", CSV: "a,b\n", JSON: ""} {
		var out strings.Builder
		if err := New(&out, format, "a", "b").Flush(); err != nil || out.String() != want {
			t.Errorf("%s: %q, %v; want %q", format, &out, err, want)
		}
	}
}

func TestLongTableStreams(t *testing.T) {
	const rows = 50 * lookahead
	var out strings.Builder
	w := New(&out, Aligned, "n")
	for n := range uint64(rows + 1) {
		if err := w.Row(metric.UintValue(n)); err != nil {
			t.Fatal(err)
		}
	}
	if out.Len() == 0 {
		t.Error("nothing was written before Flush")
	}
	err := w.Flush()
	if text := out.String(); err != nil || strings.Count(text, "\n") != rows+2 || !strings.HasPrefix(text, "  n\n  0\n") || !strings.HasSuffix(text, "\n50000\n") {
		t.Errorf("%v; %d lines, from %.20q", err, strings.Count(text, "\n"), text)
	}
}

func TestWriteErrorsAreReported(t *testing.T) {
	for _, format := range []Format{Aligned, CSV, JSON} {
		reader, writer := io.Pipe()
		reader.Close()
		w := New(writer, format, "a")
		if err := errors.Join(w.Row(metric.TextValue("x")), w.Flush()); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestLinesCountColumnsNotRunes(t *testing.T) {
	table := Table{Headings: []string{"a", "b"}, Rows: [][]Cell{{Text("計算機室"), Count(1)}, {Text("e\u0301"), Count(100)}}}
	if got, want := table.Lines(Terminal{}), []string{"a           b", "計算機室    1", "e\u0301         100"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFigureIsRoundedOnlyForPeople(t *testing.T) {
	for format, want := range map[Format]string{Aligned: "   =x  y\nrough  -\n", CSV: "'=x,y\n0.125,\n"} {
		var out strings.Builder
		w := New(&out, format, "=x", "y")
		w.Add(Figure(new(0.125), func(float64) string { return "rough" }), Figure(nil, nil))
		if err := w.Flush(); err != nil || out.String() != want {
			t.Errorf("%s: %q, %v; want %q", format, &out, err, want)
		}
	}
}

func TestTextIsQuotedAsTheJSONPackageDoes(t *testing.T) {
	texts := []string{"größe", "\u2028"}
	for b := range 256 {
		texts = append(texts, string([]byte{'a', byte(b)}))
	}
	for _, text := range texts {
		if got, want := appendJSONString(nil, text), testenv.Must(json.Marshal(text)); !slices.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
