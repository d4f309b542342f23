package tier

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/memberlist"

	"strobe/internal/wake"
)

// maxRemembered bounds the former members that we keep looking for.
const maxRemembered = 256

// announcement is a member's metadata, and the memberlist.Delegate that supplies it.
type announcement struct {
	Address string `json:"address"`
}

func (a announcement) NodeMeta(int) []byte {
	meta, _ := json.Marshal(a) // cannot fail, and maxHostBytes keeps it within memberlist's 512 bytes
	return meta
}

func (announcement) NotifyMsg([]byte)                {}
func (announcement) GetBroadcasts(_, _ int) [][]byte { return nil }
func (announcement) LocalState(bool) []byte          { return nil }
func (announcement) MergeRemoteState([]byte, bool)   {}

// membership follows memberlist's events. It keeps its own copy of the members, as
// the nodes that Members returns are changed under a lock that we cannot take.
type membership struct {
	self    string
	log     *slog.Logger
	changed chan struct{}

	mu   sync.Mutex
	live map[string]member
	// former holds the gossip addresses of members that went, the latest last.
	former []string
}

type member struct{ gossip, data string }

func newMembership(self string, log *slog.Logger) *membership {
	return &membership{self: self, log: log, changed: make(chan struct{}, 1), live: map[string]member{}}
}

func (r *membership) NotifyJoin(node *memberlist.Node) {
	if node.Name != r.self {
		r.log.Info("a member joined the tier", "member", node.Name)
	}
	r.NotifyUpdate(node)
}

func (r *membership) NotifyUpdate(node *memberlist.Node) {
	var meta announcement
	err := json.Unmarshal(node.Meta, &meta)
	if err == nil {
		_, err = parseEndpoint(meta.Address)
	}
	if err != nil {
		r.log.Warn("a member of the tier gives no usable address", "member", node.Name, "error", err)
		meta.Address = ""
	}
	r.change(func() { r.live[node.Name] = member{gossip: node.Address(), data: meta.Address} })
}

func (r *membership) NotifyLeave(node *memberlist.Node) {
	if node.Name == r.self {
		return
	}
	r.log.Info("a member left the tier", "member", node.Name)
	gossip := node.Address()
	r.change(func() {
		delete(r.live, node.Name)
		r.former = append(slices.DeleteFunc(r.former, func(old string) bool { return old == gossip }), gossip)
		r.former = r.former[max(0, len(r.former)-maxRemembered):]
	})
}

func (r *membership) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	wake.Signal(r.changed)
}

// report calls changed outside memberlist's lock, with bursts of events as one.
func (r *membership) report(ctx context.Context, changed func([]string)) {
	var reported []string
	for {
		if addresses := r.dataAddresses(); !slices.Equal(addresses, reported) {
			reported = addresses
			changed(slices.Clone(addresses))
		}
		if wake.Wait(ctx, r.changed) != nil {
			return
		}
	}
}

func (r *membership) dataAddresses() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	addresses := map[string]bool{}
	for _, m := range r.live {
		if m.data != "" {
			addresses[m.data] = true
		}
	}
	return slices.Sorted(maps.Keys(addresses))
}

// isLive reports whether a live member gossips at an address.
func (r *membership) isLive(gossip string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.live {
		if m.gossip == gossip {
			return true
		}
	}
	return false
}

// missing returns the gossip addresses of the members that went and are not back.
func (r *membership) missing() []string {
	r.mu.Lock()
	former := slices.Clone(r.former)
	r.mu.Unlock()
	return slices.DeleteFunc(former, r.isLive)
}
