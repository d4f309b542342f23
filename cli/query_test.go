package cli

import (
	"strings"
	"testing"
	"time"

	"strobe/importer"
)

func TestOnlyLongPeriodsAreRolledUpUnasked(t *testing.T) {
	for _, c := range []struct {
		from, flag string
		want       time.Duration
	}{
		{"", "auto", 0}, {"-1d", "auto", 0}, {"-5d", "auto", 216 * time.Second}, {"-5d", "raw", 0}, {"", "10m", 10 * time.Minute},
	} {
		var q queryCommand
		err := q.Longest.UnmarshalText([]byte(c.flag))
		if err == nil && c.from != "" {
			q.From, err = parseTime(c.from)
		}
		if got := q.plan(nil, nil).query.Resolution; err != nil || got.Truncate(time.Second) != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestProgressMakesWayForMessages(t *testing.T) {
	for live, want := range map[bool]string{
		true:  "\rstrobe: reading, 25% (\x1b[K\r\x1b[Knote\n",
		false: "strobe: reading, 25% (\nnote\n",
	} {
		var out strings.Builder
		p := progress{out: &out, live: live, started: time.Now()}
		p.update(importer.Progress{Stage: "reading", Done: 1, Total: 4})
		p.draw()
		_, _ = p.Write([]byte("note\n"))
		before, rest, _ := strings.Cut(out.String(), "(")
		if _, after, _ := strings.Cut(rest, ")"); before+"("+after != want {
			t.Errorf("got %q", &out)
		}
	}
}
