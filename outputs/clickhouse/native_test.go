package clickhouse

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"strobe/metric"
)

// A server has said 200 before it knows whether the rest of a query will work.
func TestAnAnswerThatBreaksOffIsAnError(t *testing.T) {
	fields := []field{{name: "node", typ: metric.Text}, {name: "value", typ: metric.Uint, nullable: true}}
	b := newBlock(fields)
	b[0].addText("n1", true)
	b[1].addNumber(7, true)
	whole := string(b.appendTo(nil))
	endings := map[string]string{
		"": "<nil>",
		"Code: 241, e.displayText() = DB::Exception: Memory limit\x1b exceeded": "Memory limit exceeded",
		"\r\n__exception__\r\nabcdefgh\r\nCode: 159. DB::Exception: Timeout":    "Timeout",
		"<html>": "not in the Native format",
	}
	for cut := 1; cut < len(whole); cut++ {
		endings[whole[:cut]] = "unexpected EOF"
	}
	for ending, want := range endings {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole, ending) }))
		client, err := newClient(Config{Addresses: []string{server.URL}})
		if err != nil {
			t.Fatal(err)
		}
		var rows []string
		err = client.eachRow(t.Context(), anyServer, fields, "t", func(b block, row int) error {
			rows = append(rows, fmt.Sprint(b[0].Texts[row], "=", b[1].Get(row, metric.Uint)))
			return nil
		})
		server.Close()
		if fmt.Sprint(rows) != "[n1=7]" || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("after %q: got %v and %v, want one row and %q", ending, rows, err, want)
		}
	}
}
