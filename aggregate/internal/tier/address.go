package tier

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"strobe/transport"
)

const lookupTimeout = 3 * time.Second

// network is what this host knows of its own place in the network.
type network interface {
	lookup(ctx context.Context, host string) ([]netip.Addr, error)
	// sourceFor returns the address from which packets to a peer would leave.
	sourceFor(peer netip.AddrPort) (netip.Addr, error)
	interfaceAddresses() []netip.Addr
	hostName() string
}

// placement is where a member binds, and where it tells others to find it.
type placement struct {
	bind   netip.AddrPort
	gossip netip.Addr
	data   endpoint
}

func place(ctx context.Context, n network, config Config, listen endpoint) (placement, error) {
	bind, err := config.bind()
	if err != nil {
		return placement{}, err
	}
	bindIPs, err := n.lookup(ctx, bind.host)
	if err != nil {
		return placement{}, fmt.Errorf("gossip: %w", err)
	}
	p := placement{bind: netip.AddrPortFrom(bindIPs[0], bind.port), gossip: bindIPs[0], data: listen}
	if p.gossip.IsUnspecified() {
		p.gossip, err = reachableAddress(ctx, n, config, listen.host)
		if err != nil {
			return placement{}, err
		}
	}
	if config.Advertise != "" || isWildcard(listen.host) {
		p.data.host = cmp.Or(config.Advertise, p.gossip.String())
	}
	return p, nil
}

// reachableAddress picks the address that peers should use for a wildcard bind.
// memberlist's own choice, the first private one, is often on the wrong network.
func reachableAddress(ctx context.Context, n network, config Config, listenHost string) (netip.Addr, error) {
	for _, host := range []string{config.Advertise, listenHost} {
		if isWildcard(host) {
			continue
		}
		ips, err := n.lookup(ctx, host)
		if err != nil {
			return netip.Addr{}, fmt.Errorf("cannot find the address to advertise: %w", err)
		}
		ips = meantBy(host, ips)
		if len(ips) > 0 {
			return ips[0], nil
		}
	}
	if source, ok := sourceForSeeds(ctx, n, config.seeds()); ok {
		return source, nil
	}
	own := slices.DeleteFunc(n.interfaceAddresses(), func(ip netip.Addr) bool { return !ip.IsGlobalUnicast() })
	named, _ := n.lookup(ctx, n.hostName()) // many hosts cannot resolve their own name
	if i := slices.IndexFunc(named, func(ip netip.Addr) bool { return slices.Contains(own, ip) }); i >= 0 {
		return named[i], nil
	}
	if slices.ContainsFunc(own, netip.Addr.Is4) {
		own = slices.DeleteFunc(own, netip.Addr.Is6)
	}
	if len(own) != 1 {
		return netip.Addr{}, fmt.Errorf("cannot tell at which address others reach this host, which has %v; set advertise under [tier]", own)
	}
	return own[0], nil
}

// sourceForSeeds returns our end of the route to a seed, on loopback only if no other will do.
func sourceForSeeds(ctx context.Context, n network, seeds []endpoint) (source netip.Addr, ok bool) {
	for _, seed := range seeds {
		ips, _ := n.lookup(ctx, seed.host) // reported when we try to join it
		for _, ip := range meantBy(seed.host, ips) {
			found, err := n.sourceFor(netip.AddrPortFrom(ip, seed.port))
			if err != nil {
				continue
			}
			source, ok = found, true
			if !found.IsLoopback() {
				return source, true
			}
		}
	}
	return source, ok
}

// meantBy drops the loopback address that some distributions give to the host's own name.
func meantBy(host string, ips []netip.Addr) []netip.Addr {
	if transport.Address(net.JoinHostPort(host, "0")).IsLoopback() {
		return ips
	}
	return slices.DeleteFunc(ips, netip.Addr.IsLoopback)
}

type hostNetwork struct{}

// lookup returns at least one address, IPv4 first, or an error.
func (hostNetwork) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range ips {
		ips[i] = ips[i].Unmap()
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return ips, err
}

func (hostNetwork) sourceFor(peer netip.AddrPort) (netip.Addr, error) {
	// Connecting a UDP socket consults the routing table and sends nothing.
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(peer))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

func (hostNetwork) interfaceAddresses() []netip.Addr {
	addresses, _ := net.InterfaceAddrs() // with none, the operator is asked for one
	var ips []netip.Addr
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

func (hostNetwork) hostName() string {
	name, _ := os.Hostname()
	return name
}
