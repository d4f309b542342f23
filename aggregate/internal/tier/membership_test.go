package tier

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/memberlist"

	"strobe/internal/testenv"
)

func TestRosterListsEachUsableAddressOnce(t *testing.T) {
	r := newMembership("self", slog.New(slog.DiscardHandler))
	for name, meta := range map[string]string{
		"old name": `{"address":"b:1"}`, "new name": `{"address":"b:1"}`, "newer version": `{"address":"a:1","weight":2}`,
		"empty": ``, "no address": `{}`, "bad address": `{"address":"a b:1"}`,
	} {
		r.NotifyJoin(&memberlist.Node{Name: name, Meta: []byte(meta)})
	}
	if got := r.dataAddresses(); !slices.Equal(got, []string{"a:1", "b:1"}) {
		t.Errorf("got %q", got)
	}
}

func TestRosterRemembersTheLatestToGo(t *testing.T) {
	r := newMembership("self", slog.New(slog.DiscardHandler))
	node := func(i int) *memberlist.Node {
		return &memberlist.Node{Name: fmt.Sprint(i), Addr: net.IPv4(127, 0, 0, 1), Port: uint16(i)}
	}
	for i := range 1000 {
		r.NotifyLeave(node(i))
		r.NotifyLeave(node(i))
	}
	r.NotifyJoin(node(999))
	if got := r.missing(); len(got) != maxRemembered-1 || got[len(got)-1] != "127.0.0.1:998" {
		t.Errorf("got %q", got)
	}
}

func TestLogLinesAreShortAndMessagesConstant(t *testing.T) {
	var log testenv.Log
	bridge := logBridge{log.Logger()}
	fmt.Fprintln(bridge, "[DEBUG] memberlist: Stream connection from=127.0.0.1:1")
	fmt.Fprintln(bridge, "[WARN] memberlist: Refuting a suspect message (from: agg)")
	fmt.Fprintln(bridge, "[ERR] memberlist: Failed to decode\n"+strings.Repeat("x", 5000))
	got := log.String()
	if !strings.Contains(got, `level=WARN msg="gossip had a fault" detail="Failed to decode`) || strings.Count(got, "\n") != 1 || len(got) > 500 {
		t.Errorf("got %s", got)
	}
}
