package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func netExample() values {
	return values{
		"proc/net/snmp": "Ip: Forwarding InReceives ReasmOKs\nIp: 2 18446744073709551615 3\n" +
			"Tcp: MaxConn CurrEstab RetransSegs\nTcp: -1 12 227\n",
		"proc/net/netstat":   "TcpExt: TCPTimeouts TCPFastRetrans\nTcpExt: 5 6\nIpExt: InOctets\nIpExt: 4096\nMPTcpExt: MPCurrEstab\nMPTcpExt: 1\n",
		"proc/net/snmp6":     "Ip6InOctets                     \t128\nUdpLite6InErrors \t2\n",
		"proc/net/sockstat":  "sockets: used 14\nTCP: inuse 1 orphan 0 tw 2 alloc 4 mem -3\nFRAG: inuse 0 memory 0\n",
		"proc/net/sockstat6": "TCP6: inuse 8\n",
	}
}

func openAllOfTCPIP(t *testing.T, root string) source.Sampler {
	return sourcetest.Open(t, tcpip(), source.Env{Root: root, Options: &tcpipOptions{All: true}})
}

// netCountersByProcfs gives the default counters that procfs finds in structs
// that are named for protocols, with fields named as the kernel's.
func netCountersByProcfs(parsed ...any) map[[2]string]float64 {
	found := map[[2]string]float64{}
	for _, v := range usualNetValues() {
		protocol, name, _ := strings.Cut(v.key, ":")
		for _, p := range parsed {
			if section := reflect.ValueOf(p).FieldByName(protocol); section.IsValid() && v.metric.Kind == metric.Counter {
				if field := section.FieldByName(name); field.IsValid() && !field.IsNil() {
					found[[2]string{"", v.metric.Name}] = field.Elem().Float()
				}
			}
		}
	}
	return found
}

func TestLiveTCPIP(t *testing.T) {
	self := testenv.Must(procfs.Self())
	expectBetween(t, tcpip(), func() map[[2]string]float64 {
		return netCountersByProcfs(testenv.Must(self.Snmp()), testenv.Must(self.Snmp6()), testenv.Must(self.Netstat()))
	})
	s := openAllOfTCPIP(t, "/")
	r := sourcetest.MustSample(t, s)
	for i, m := range r.Schema.Metrics {
		if !r.Rows[0].Known[i] && m.Help != "" && !strings.ContainsAny(m.Name, "6") && !strings.HasPrefix(m.Name, "mptcp") {
			t.Errorf("this kernel has nothing for %s", m.Name)
		}
		if got, ok := describeNetValue(m.Name); i >= len(usualNetValues()) && (!ok || got != m) {
			t.Errorf("%+v is described as %+v", m, got)
		}
	}
	sourcetest.ExpectNoAllocs(t, s)
}

func TestCapturedTCPIP(t *testing.T) {
	root := testenv.Capture(t, "node_exporter")
	// procfs reads these files only from the directory of a process.
	proc := t.TempDir()
	if err := os.Symlink(filepath.Join(root, "proc"), filepath.Join(proc, "1")); err != nil {
		t.Fatal(err)
	}
	r := sourcetest.MustSample(t, open(t, tcpip(), root))
	for key, want := range netCountersByProcfs(testenv.Must(testenv.Must(testenv.Must(procfs.NewFS(proc)).Proc(1)).Snmp())) {
		if got, known := r.Value("", key[1]).Float(); !known || got != want {
			t.Errorf("%s is %v, want %v", key[1], got, want)
		}
	}
	r.Expect("", values{"tcp_retrans_segments": "227", "tcp_established_connections": "0", "udp_rcvbuf_errors": "9", "ip6_in_bytes": ""})
}

func TestTCPIPKindsAndSigns(t *testing.T) {
	root := sourcetest.Tree(t, netExample())
	usual := values{
		"ip_in_receives_events": "18446744073709551615", "tcp_established_connections": "12", "tcp_timeouts_events": "5",
		"ip_in_bytes": "4096", "ip6_in_bytes": "128", "used_sockets": "14", "tcp_time_wait_sockets": "2",
		"tcp_memory_pages": "-3", "tcp6_in_use_sockets": "8", "udp_in_datagrams": "",
	}
	r := sourcetest.MustSample(t, open(t, tcpip(), root))
	r.Expect("", usual)
	if len(r.Schema.Metrics) != len(tcpip().Metrics) {
		t.Errorf("%d columns by default", len(r.Schema.Metrics))
	}

	s := openAllOfTCPIP(t, root)
	r = sourcetest.MustSample(t, s)
	r.Expect("", usual)
	for name, want := range (values{
		"tcp_max_connections": "gauge -1", "ip_forwarding_code": "gauge 2", "mptcp_established_connections": "gauge 1",
		"tcp_fast_retrans_events": "counter 6", "ip_reasm_oks_events": "counter 3", "udplite6_in_errors": "counter 2",
	}) {
		value := r.Value("", name)
		if got := fmt.Sprint(r.Schema.Metrics[r.Schema.Index(name)].Kind, " ", value); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}

	// A line for a type of ICMP message appears with the first such message.
	sourcetest.Write(t, root, values{"proc/net/snmp": "IcmpMsg: InType3\nIcmpMsg: 104\n" + netExample()["proc/net/snmp"]})
	later := sourcetest.MustSample(t, s)
	later.Expect("", values{"icmpmsg_in_type3_events": "104", "tcp_max_connections": "-1", "udplite6_in_errors": "2"})
	if r.Schema.Index("icmpmsg_in_type3_events") >= 0 {
		t.Error("a schema changed after it was handed out")
	}
}

func TestABadTCPIPLineCostsOnlyItself(t *testing.T) {
	r := sourcetest.Sample(t, open(t, tcpip(), sourcetest.Tree(t, values{
		"proc/net/snmp": "Ip: InReceives InDiscards\nIp: 7\nIcmp: InMsgs\nTcp: InSegs OutSegs\nTcp: -5 9\nUdp: InDatagrams\nUdp: 3\n",
	})))
	r.Expect("", values{"ip_in_receives_events": "", "icmp_in_messages": "", "tcp_in_segments": "", "tcp_out_segments": "9", "udp_in_datagrams": "3"})
	if r.Err == nil {
		t.Error("no error")
	}
}

func TestTCPIPReadsOnlyFilesWithWantedMetrics(t *testing.T) {
	files := netExample()
	files["proc/net/snmp"] = "not to be read"
	env := sourcetest.Env(tcpip(), sourcetest.Tree(t, files))
	env.Filter.Include = []source.Pattern{"ip6_*_bytes"}
	r := sourcetest.MustSample(t, sourcetest.Open(t, tcpip(), env))
	r.Expect("", values{"ip6_in_bytes": "128"})
	if len(r.Schema.Metrics) != 2 {
		t.Errorf("columns %v", r.Schema.Metrics)
	}
}
