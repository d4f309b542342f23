package kernel

import (
	"slices"
	"strings"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// netValue is a value in one of the files of /proc/net.
type netValue struct {
	file string
	// key is the protocol and the kernel's name for the value: "Tcp:InSegs".
	key    string
	metric metric.Metric
}

// netCounter and netGauge are not inlined, for the reason that source.Counter is not.
//
//go:noinline
func netCounter(file, key, help string) netValue {
	m := nameNetCounter(key)
	m.Help = help
	return netValue{file, key, m}
}

// netGauge is signed, as the kernel prints it: sums over CPUs can dip below 0.
//
//go:noinline
func netGauge(file, key, stem, unit, help string) netValue {
	m := source.Gauge(stem, unit, help)
	m.Type = metric.Int
	return netValue{file, key, m}
}

// usualNetValues are those that are kept by default.
func usualNetValues() []netValue {
	return []netValue{
		netCounter("snmp", "Ip:InReceives", "IPv4 packets received"),
		netCounter("snmp", "Ip:InHdrErrors", "IPv4 packets with a bad header"),
		netCounter("snmp", "Ip:InDiscards", "Good IPv4 packets dropped on arrival"),
		netCounter("snmp", "Ip:OutRequests", "IPv4 packets to be sent"),
		netCounter("snmp", "Ip:OutDiscards", "IPv4 packets dropped before sending"),
		netCounter("snmp", "Ip:OutNoRoutes", "IPv4 packets with no route"),
		netCounter("snmp", "Ip:ReasmFails", "Failures to join IPv4 fragments"),
		netCounter("snmp", "Ip:FragCreates", "IPv4 fragments made"),
		netCounter("netstat", "IpExt:InOctets", "Received over IPv4, loopback included"),
		netCounter("netstat", "IpExt:OutOctets", "Sent over IPv4, loopback included"),
		netCounter("snmp6", "Ip6:InReceives", "IPv6 packets received"),
		netCounter("snmp6", "Ip6:InDiscards", "Good IPv6 packets dropped on arrival"),
		netCounter("snmp6", "Ip6:OutRequests", "IPv6 packets to be sent"),
		netCounter("snmp6", "Ip6:OutDiscards", "IPv6 packets dropped before sending"),
		netCounter("snmp6", "Ip6:InOctets", "Received over IPv6, loopback included"),
		netCounter("snmp6", "Ip6:OutOctets", "Sent over IPv6, loopback included"),
		netCounter("snmp", "Icmp:InMsgs", "ICMP messages received"),
		netCounter("snmp", "Icmp:InErrors", "Bad ICMP messages received"),
		netCounter("snmp", "Icmp:OutMsgs", "ICMP messages sent"),
		netCounter("snmp", "Tcp:ActiveOpens", "TCP connections started from here"),
		netCounter("snmp", "Tcp:PassiveOpens", "TCP connections accepted"),
		netCounter("snmp", "Tcp:AttemptFails", "TCP connections that failed to open"),
		netCounter("snmp", "Tcp:EstabResets", "Open TCP connections that were reset"),
		netGauge("snmp", "Tcp:CurrEstab", "tcp_established", "connections", "TCP connections that are open, or closed by the peer only"),
		netCounter("snmp", "Tcp:InSegs", "TCP segments received"),
		netCounter("snmp", "Tcp:OutSegs", "TCP segments sent, not counting those sent again"),
		netCounter("snmp", "Tcp:RetransSegs", "TCP segments sent again"),
		netCounter("snmp", "Tcp:InErrs", "Bad TCP segments received"),
		netCounter("snmp", "Tcp:OutRsts", "TCP resets sent"),
		netCounter("netstat", "TcpExt:SyncookiesSent", "SYN cookies sent because a listener's queue was full"),
		netCounter("netstat", "TcpExt:ListenOverflows", "Times that a listener's queue of connections was full"),
		netCounter("netstat", "TcpExt:ListenDrops", "Connections that a listener dropped, for any reason"),
		netCounter("netstat", "TcpExt:TCPTimeouts", "Retransmission timeouts"),
		netCounter("netstat", "TcpExt:TCPSynRetrans", "SYN and SYN-ACK segments sent again"),
		netCounter("netstat", "TcpExt:TCPOFOQueue", "Segments that came out of order"),
		netCounter("netstat", "TcpExt:TCPBacklogDrop", "Segments dropped because a socket's backlog was full"),
		netCounter("netstat", "TcpExt:TCPAbortOnTimeout", "Connections given up after repeated timeouts"),
		netCounter("netstat", "TcpExt:TCPMemoryPressures", "Times that TCP ran short of memory"),
		netCounter("snmp", "Udp:InDatagrams", "UDP datagrams delivered, over IPv4"),
		netCounter("snmp", "Udp:OutDatagrams", "UDP datagrams sent, over IPv4"),
		netCounter("snmp", "Udp:NoPorts", "UDP datagrams for a port that is not open, over IPv4"),
		netCounter("snmp", "Udp:InErrors", "UDP datagrams not delivered for other reasons, over IPv4"),
		netCounter("snmp", "Udp:RcvbufErrors", "Those of them that found the receive buffer full"),
		netCounter("snmp", "Udp:SndbufErrors", "UDP datagrams that found no room to be sent, over IPv4"),
		netCounter("snmp6", "Udp6:InDatagrams", "UDP datagrams delivered, over IPv6"),
		netCounter("snmp6", "Udp6:OutDatagrams", "UDP datagrams sent, over IPv6"),
		netCounter("snmp6", "Udp6:InErrors", "UDP datagrams not delivered to an open port, over IPv6"),
		netGauge("sockstat", "sockets:used", "used", "sockets", "Sockets of all kinds"),
		netGauge("sockstat", "TCP:inuse", "tcp_in_use", "sockets", "TCP sockets that listen or are connected, over IPv4"),
		netGauge("sockstat6", "TCP6:inuse", "tcp6_in_use", "sockets", "The same over IPv6"),
		netGauge("sockstat", "TCP:orphan", "tcp_orphan", "sockets", "TCP sockets that no process holds any more"),
		netGauge("sockstat", "TCP:tw", "tcp_time_wait", "sockets", "TCP sockets in TIME_WAIT"),
		netGauge("sockstat", "TCP:mem", "tcp_memory", "pages", "Memory in TCP buffers"),
		netGauge("sockstat", "UDP:inuse", "udp_in_use", "sockets", "UDP sockets, over IPv4"),
		netGauge("sockstat6", "UDP6:inuse", "udp6_in_use", "sockets", "The same over IPv6"),
		netGauge("sockstat", "UDP:mem", "udp_memory", "pages", "Memory in UDP buffers"),
	}
}

// otherNetGauges are the values that stand among the counters and are none.
func otherNetGauges() []netValue {
	return []netValue{
		netGauge("snmp", "Ip:Forwarding", "ip_forwarding", "code", "1 if IPv4 packets are forwarded, 2 if not"),
		netGauge("snmp", "Ip:DefaultTTL", "ip_default_ttl", "hops", "Time to live of new IPv4 packets"),
		netGauge("snmp", "Tcp:RtoAlgorithm", "tcp_rto_algorithm", "code", "How retransmissions are timed"),
		netGauge("snmp", "Tcp:RtoMin", "tcp_rto_min", "ms", "Shortest retransmission timeout"),
		netGauge("snmp", "Tcp:RtoMax", "tcp_rto_max", "ms", "Longest retransmission timeout"),
		netGauge("snmp", "Tcp:MaxConn", "tcp_max", "connections", "Limit on TCP connections, or -1 for none"),
		netGauge("netstat", "MPTcpExt:MPCurrEstab", "mptcp_established", "connections", "Multipath TCP connections that are open"),
	}
}

// netUnits gives the unit for the last word of a kernel's name.
var netUnits = [...][2]string{
	{"octets", "bytes"}, {"pkts", "packets"}, {"packets", "packets"}, {"segs", "segments"},
	{"datagrams", "datagrams"}, {"msgs", "messages"}, {"errs", "errors"}, {"errors", "errors"},
}

func nameNetCounter(key string) metric.Metric {
	protocol, name, _ := strings.Cut(key, ":")
	protocol = strings.TrimSuffix(strings.ToLower(protocol), "ext")
	// Identifier would split a plural such as "ACKs" before its last capital.
	for _, plural := range [...][2]string{{"ACKs", "Acks"}, {"OKs", "Oks"}, {"RTOs", "Rtos"}} {
		name = strings.ReplaceAll(name, plural[0], plural[1])
	}
	stem := metric.Identifier(protocol + "_" + strings.TrimPrefix(name, "TCP"))
	for _, unit := range netUnits {
		if short, found := strings.CutSuffix(stem, "_"+unit[0]); found {
			return source.Counter(short, unit[1], "")
		}
	}
	return source.Counter(stem, "events", "")
}

func describeNetValue(name string) (metric.Metric, bool) {
	for _, v := range otherNetGauges() {
		if v.metric.Name == name {
			return v.metric, true
		}
	}
	stem, unit := source.CutUnit(name)
	if stem == "" || unit != "events" && !slices.ContainsFunc(netUnits[:], func(u [2]string) bool { return u[1] == unit }) {
		return metric.Metric{}, false
	}
	return source.Counter(stem, unit, ""), true
}
