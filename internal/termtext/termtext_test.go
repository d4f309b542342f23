package termtext

import "testing"

func TestEscape(t *testing.T) {
	if got, want := Escape("é 'a'\x1b[2J\n\u202e\xff"), `é 'a'\x1b[2J\n\u202e`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
