package grid

import "testing"

func TestParagraphWraps(t *testing.T) {
	page := Page{Width: 10}
	page.Paragraph("* ", "one four three unbreakable", Bold)
	if got, want := page.String(), "* one four\n  three\n  unbreaka\n  ble\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTableCountsColumnsNotRunes(t *testing.T) {
	page := Page{Width: 11}
	page.Table([][]Cell{
		{{Text: "計算機室"}, {Text: "1"}},
		{{Text: "e\u0301"}, {Text: "100"}},
	}, 1)
	if got, want := page.String(), "計算…     1\ne\u0301       100\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
