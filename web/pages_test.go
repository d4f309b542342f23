package web

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestPageFiles(t *testing.T) {
	get := func(path, tag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		r.Header.Set("If-None-Match", tag)
		pageFiles().ServeHTTP(w, r)
		return w
	}
	for path, want := range map[string]int{"/": 200, "/main.js": 200, "/nothing": 404, "/../pages.go": 404, "/static/": 404} {
		if got := get(path, "").Code; got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
	if got := get("/main.js", get("/main.js", "").Header().Get("ETag")).Code; got != http.StatusNotModified {
		t.Errorf("an unchanged file: %d", got)
	}
}
