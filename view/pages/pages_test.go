package pages

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"strobe/score"
)

func TestHandler(t *testing.T) {
	get := func(path, tag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
		r.Header.Set("If-None-Match", tag)
		Handler().ServeHTTP(w, r)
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

func TestTheKindsOfFindingAreScores(t *testing.T) {
	source, err := files.ReadFile("static/kinds.js")
	if err != nil {
		t.Fatal(err)
	}
	var kinds []string
	for _, match := range regexp.MustCompile(`"(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		kinds = append(kinds, match[1])
	}
	if !slices.Equal(kinds, score.Kinds()) {
		t.Errorf("static/kinds.js must list %q", score.Kinds())
	}
}

func TestAReportsScriptStandsAlone(t *testing.T) {
	code, err := NewStandalone()
	if err != nil {
		t.Fatal(err)
	}
	if found := regexp.MustCompile(`(?im)^(import|export) .*|fetch\(|</script|<!--`).FindString(code.Script); found != "" {
		t.Errorf("the script has %q", found)
	}
	if strings.Contains(code.Style, "url(") {
		t.Error("the style sheet needs another file")
	}
}
