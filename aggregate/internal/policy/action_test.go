package policy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestWebhookRetriesOnlyWhatMayPass(t *testing.T) {
	for _, c := range []struct {
		statuses []int
		failure  string
	}{{[]int{204}, ""}, {[]int{503, 200}, ""}, {[]int{400}, "answered 400"}, {[]int{307}, "answered 307"}, {[]int{429, 500, 502}, "answered 502"}} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(c.statuses[min(int(calls.Add(1)), len(c.statuses))-1])
			}))
			defer server.Close()
			err := PostWebhook(t.Context(), server.URL, Firing{})
			if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) || int(calls.Load()) != len(c.statuses) {
				t.Errorf("%v: %v after %d calls", c.statuses, err, calls.Load())
			}
		})
	}
}

func TestCommandGetsTextAsDataAndNoSecrets(t *testing.T) {
	t.Setenv("SECRET", "s")
	const instance = "$(exit 9); `x` 'q'"
	err := RunCommand(t.Context(), []string{"/bin/sh", "-c", `printf '%s|%s|%s' "$1" "$SECRET" "$STROBE_INSTANCE"; exit 3`, "sh", "$STROBE_NODE"},
		Firing{Node: "n1", Instance: instance})
	if want := "exit status 3: $STROBE_NODE||" + instance; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
