package document

import (
	"strconv"
	"testing"

	"strobe/view/tabular"
)

func TestTheFontHasEveryFootnoteMark(t *testing.T) {
	s, err := newCanvas()
	if err != nil {
		t.Fatal(err)
	}
	var table tabular.Table
	for i := range 12 {
		if mark := table.Footnote(strconv.Itoa(i)); s.printable(mark) != mark {
			t.Errorf("%s is drawn as %s", mark, s.printable(mark))
		}
	}
}
