package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"strobe/internal/tomlconf"
)

// fakeHost has a /24 network on each of its interfaces, and no other route.
type fakeHost struct{ name, interfaces string }

func parseIPs(text string) (ips []netip.Addr) {
	for field := range strings.FieldsSeq(text) {
		ips = append(ips, netip.MustParseAddr(field))
	}
	return ips
}

func (h fakeHost) hostName() string { return h.name }
func (h fakeHost) interfaceAddresses() []netip.Addr {
	return parseIPs("127.0.0.1 fe80::1 " + h.interfaces)
}

func (fakeHost) lookup(_ context.Context, host string) ([]netip.Addr, error) {
	names := map[string]string{"agg1": "127.0.1.1", "agg1-ib": "192.0.2.1", "agg2-ib": "192.0.2.2", "localhost": "127.0.0.1"}
	ip, err := netip.ParseAddr(cmp.Or(names[host], host))
	if err != nil {
		return nil, errors.New("no such host")
	}
	return []netip.Addr{ip}, nil
}

func (h fakeHost) sourceFor(peer netip.AddrPort) (netip.Addr, error) {
	for _, ip := range h.interfaceAddresses() {
		if netip.PrefixFrom(ip, 24).Contains(peer.Addr()) || ip.IsLoopback() && peer.Addr().IsLoopback() {
			return ip, nil
		}
	}
	return netip.Addr{}, errors.New("network is unreachable")
}

func TestPlacement(t *testing.T) {
	const wildcard = "::"
	twoNetworks := fakeHost{"agg1", "10.0.0.1 192.0.2.1"}
	for name, c := range map[string]struct {
		host         fakeHost
		config       Config
		listen, want string
	}{
		"bound":                  {twoNetworks, Config{Gossip: "agg1-ib"}, wildcard, "192.0.2.1 192.0.2.1:7411"},
		"bound apart":            {twoNetworks, Config{Gossip: "10.0.0.1"}, "192.0.2.1", "10.0.0.1 192.0.2.1:7411"},
		"as data is":             {twoNetworks, Config{}, "192.0.2.1", "192.0.2.1 192.0.2.1:7411"},
		"advertised":             {twoNetworks, Config{Advertise: "agg1-ib"}, "10.0.0.1", "192.0.2.1 agg1-ib:7411"},
		"advertised and bound":   {twoNetworks, Config{Advertise: "agg1-ib", Gossip: "10.0.0.1"}, wildcard, "10.0.0.1 agg1-ib:7411"},
		"own name is loopback":   {twoNetworks, Config{Advertise: "agg1", Join: []string{"agg2-ib"}}, wildcard, "192.0.2.1 agg1:7411"},
		"unknown name":           {twoNetworks, Config{Advertise: "gone"}, wildcard, "no such host"},
		"route to a seed":        {twoNetworks, Config{Join: []string{"agg1", "gone", "localhost", "198.51.100.1", "agg2-ib"}}, "", "192.0.2.1 192.0.2.1:7411"},
		"all on one host":        {twoNetworks, Config{Join: []string{"localhost:7413"}}, wildcard, "127.0.0.1 127.0.0.1:7411"},
		"own name":               {fakeHost{"agg1-ib", twoNetworks.interfaces}, Config{}, wildcard, "192.0.2.1 192.0.2.1:7411"},
		"one network":            {fakeHost{"agg1", "2001:db8::1 192.0.2.1"}, Config{Join: []string{"agg1"}}, wildcard, "192.0.2.1 192.0.2.1:7411"},
		"IPv6 only":              {fakeHost{"agg1", "2001:db8::1"}, Config{Gossip: "[::]:7412"}, wildcard, "2001:db8::1 [2001:db8::1]:7411"},
		"two networks, no hint":  {twoNetworks, Config{}, wildcard, "[10.0.0.1 192.0.2.1]; set advertise"},
		"no network and no hint": {fakeHost{}, Config{}, wildcard, "set advertise"},
	} {
		at, err := place(t.Context(), c.host, c.config, endpoint{c.listen, 7411})
		got := fmt.Sprint(at.gossip, " ", at.data)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got != c.want {
			t.Errorf("%s: got %s and error %v, want %s", name, got, err, c.want)
		}
	}
}

func TestConfig(t *testing.T) {
	for text, want := range map[string]string{
		``:                                     "0.0.0.0:7412",
		`gossip = ":9"`:                        "0.0.0.0:9",
		`gossip = "::1"`:                       "[::1]:7412",
		`gossip = "a:1:2"`:                     "gossip: ",
		`join = ["agg2", "agg3:1", "[::1]:2"]`: "0.0.0.0:7412 agg2:7412 agg3:1 [::1]:2",
		`join = ["agg2:0"]`:                    "join: ",
		`join = ["0.0.0.0"]`:                   "join: ",
		`join = [""]`:                          "join: ",
		`join = ["name/agg2:1"]`:               "join: ",
		`join = ["agg2:65536"]`:                "join: ",
		`advertise = "2001:db8::1"`:            "0.0.0.0:7412",
		`advertise = "agg1:7411"`:              "advertise: ",
		`advertise = "::"`:                     "advertise: ",
		`advertise = "` + strings.Repeat("a", 600) + `"`: "advertise: ",
		`name = "` + strings.Repeat("a", 65) + `"`:       "name: ",
	} {
		var config Config
		if err := tomlconf.Parse("file", []byte(text), &config); err != nil {
			if !strings.HasPrefix(err.Error(), "file:1: "+want) {
				t.Errorf("%s: got %v, want %q", text, err, want)
			}
			continue
		}
		bind, seeds := config.Addresses()
		if got := fmt.Sprint(slices.Insert(seeds, 0, bind)); got != "["+want+"]" {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
