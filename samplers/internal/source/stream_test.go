package source

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestStream(t *testing.T) {
	for _, c := range []struct {
		name, content string
		limit         int
		want          []string
		err           error
	}{
		{"lines stay whole", "one\ntwo\nthree\nfour\nend", 9, []string{"one\ntwo\n", "three\n", "four\n", "end"}, nil},
		{"stops on request", "one\ntwo\nthree\n", 1, []string{"one\ntwo\n"}, nil},
		{"empty", "", 9, nil, nil},
		{"overlong line", "one\nlonger than the buffer\ntwo\n", 9, []string{"one\n", "longer t", "two\n"}, ErrLongLine},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file")
			if err := os.WriteFile(path, []byte(c.content), 0o644); err != nil {
				t.Fatal(err)
			}
			var got []string
			file := NewFile(path)
			err := file.Stream(make([]byte, 8), func(lines []byte) bool {
				got = append(got, string(lines))
				return len(got) < c.limit
			})
			if !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
				t.Errorf("got %q, %v; want %q, %v", got, err, c.want, c.err)
			}
			if file.fd >= 0 {
				t.Error("the file is still open")
			}
		})
	}
}
