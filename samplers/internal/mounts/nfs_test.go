package mounts

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const (
	ownStats  = "proc/self/mountstats"
	rpcFile   = "proc/net/rpc/nfs"
	rpcSample = "net 0 0 0 0\nrpc 900 3 901\nproc3 22 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21\nproc4 3 0 100 200\n"
)

func nfsSection(point string, written int) string {
	return fmt.Sprintf(`device server:/export mounted on %s with fstype nfs4 statvers=1.1
	opts:	rw,vers=4.2,rsize=1048576,wsize=1048576,hard,proto=tcp,nconnect=2
	age:	13968
	events:	52 226 0 0 1 13 398 0 0 331 0 47 0 0 77 0 0 77 0 0 0 0 0 0 0 0 0
	bytes:	1000 %d 30 0 700 600 1 1 
	RPC iostats version: 1.1  p/v: 100003/4 (nfs)
	xprt:	tcp 832 0 2 0 11 6428 6428 0 12154 0 24 26 5726
	xprt:	tcp 833 0 1 0 11 6428 6428 0 12154 0 24 26 5726
	per-op statistics
	        NULL: 1 1 0 44 24 0 0 0 0
	        READ: 10 12 1 2000 700 6 70 80 0
	       WRITE: 5 5 0 1600 500 1 20 25 0
	      LOOKUP: 7 7 0 100 100 0 3 4 2
	   READ_PLUS: 2 2 0 400 100 0 5 6 0
`, point, written)
}

func TestNFS(t *testing.T) {
	root := sourcetest.Tree(t, files{ownStats: "device proc mounted on /proc with fstype proc\n" + nfsSection(`/my\040home`, 2000) + `
no device mounted on /none with fstype tmpfs
device old:/apps mounted on /apps with fstype nfs statvers=1.1
	bytes:	1 2 3 4 5 6 7 8
	xprt:	udp 832 0 6428 6428 0 12154 0
	per-op statistics
	     READDIR: 1 1 0 1 1 0 1 1
	 READDIRPLUS: 2 2 0 1 1 0 1 4
`})
	sampler := open(t, nfs(), root, source.Filter{})
	r := expectRows(t, sampler, "", "/my home", "/apps")
	r.Expect("/my home", files{
		"read_bytes": "1030", "write_bytes": "2000", "direct_read_bytes": "30", "server_read_bytes": "700", "server_write_bytes": "600",
		"rpc_ops": "25", "rpc_transmissions": "27", "rpc_timeouts": "1", "rpc_errors": "2", "rpc_tx_bytes": "4144", "rpc_rx_bytes": "1424",
		"rpc_time_us": "115000", "rpc_round_trip_time_us": "98000", "read_ops": "12", "read_time_us": "86000", "write_ops": "5", "connects": "3",
	})
	r.Expect("/apps", files{"write_bytes": "6", "readdir_ops": "3", "readdir_time_us": "5000", "open_ops": "", "rpc_errors": "", "connects": ""})
	sourcetest.ExpectNoAllocs(t, sampler)
}

func TestNFSGarbageCostsOnlyItsOwnValues(t *testing.T) {
	root := sourcetest.Tree(t, files{ownStats: strings.Replace(nfsSection("/a", 1), "READ: 10", "READ: x", 1) + nfsSection("/b", 2)})
	sampler := open(t, nfs(), root, source.Filter{})
	r := expectRows(t, sampler, "unexpected content", "/a", "/b")
	r.Expect("/a", files{"read_ops": "", "rpc_ops": "", "write_ops": "5", "write_bytes": "1"})
	r.Expect("/b", files{"read_ops": "12", "rpc_ops": "25"})
	sourcetest.ExpectNoAllocs(t, sampler)

	// What follows a lost heading must not be added to the mount before it.
	sourcetest.Write(t, root, files{ownStats: nfsSection("/a", 1) + strings.Replace(nfsSection("/b", 2), "mounted", "m", 1)})
	expectRows(t, sampler, "unexpected content", "/a").Expect("/a", files{"rpc_ops": "25"})
}

func TestNFSMountsComeAndGo(t *testing.T) {
	root := sourcetest.Tree(t, files{ownStats: nfsSection("/a", 1)})
	sampler := open(t, nfs(), root, source.Filter{Include: []source.Pattern{"/home"}, Exclude: []source.Pattern{"/home/x"}})
	expectRows(t, sampler, `"/home"`)
	sourcetest.Write(t, root, files{ownStats: nfsSection("/home/x", 1) + nfsSection("/home/y", 2) + nfsSection("/home/y", 3)})
	expectRows(t, sampler, "", "/home/y").Expect("/home/y", files{"write_bytes": "3", "rpc_ops": "25"})
	sourcetest.Write(t, root, files{ownStats: ""})
	expectRows(t, sampler, `"/home"`)
}

func TestNFSSharedCountersAreReportedOnce(t *testing.T) {
	const a, b, c = "2 1 0:50 / /a rw - nfs4 s:/a rw\n", "3 1 0:50 / /b rw - nfs4 s:/b rw\n", "4 1 0:51 / /c rw - nfs s:/c rw\n"
	rest := nfsSection("/b", 1) + nfsSection("/c", 1)
	root := sourcetest.Tree(t, files{ownStats: nfsSection("/a", 1) + rest, "proc/self/mountinfo": a + b + c})
	expectRows(t, open(t, nfs(), root, source.Filter{Exclude: []source.Pattern{"/a"}}), "", "/b", "/c")
	sampler := open(t, nfs(), root, source.Filter{})
	expectRows(t, sampler, "", "/a", "/c")

	sourcetest.Write(t, root, files{ownStats: rest, "proc/self/mountinfo": b + c})
	if err := sampler.(source.Rescanner).Rescan(); err != nil {
		t.Fatal(err)
	}
	expectRows(t, sampler, "", "/b", "/c")
}

func TestNFSPrefersTheHostsMounts(t *testing.T) {
	root := sourcetest.Tree(t, files{ownStats: nfsSection("/ours", 1), "proc/1/mountstats": nfsSection("/hosts", 1)})
	expectRows(t, open(t, nfs(), root, source.Filter{}), "", "/hosts")
}

func TestRPC(t *testing.T) {
	root := sourcetest.Tree(t, files{rpcFile: rpcSample})
	sampler := open(t, nfsRPC(), root, source.Filter{})
	expectRows(t, sampler, "", "").Expect("", files{"rpc_retransmissions": "3", "read_ops": "106", "readdir_ops": "33", "open_ops": ""})
	sourcetest.ExpectNoAllocs(t, sampler)

	if r := expectRows(t, open(t, nfsRPC(), root, source.Filter{Include: []source.Pattern{"write_*"}}), "", ""); len(r.Schema.Metrics) != 1 {
		t.Errorf("metrics = %v", r.Schema.Metrics)
	} else {
		r.Expect("", files{"write_ops": "207"})
	}

	sourcetest.Write(t, root, files{rpcFile: strings.TrimSuffix(rpcSample, " 200\n")})
	expectRows(t, sampler, "unexpected content", "").Expect("", files{"read_ops": "106", "write_ops": ""})
	sourcetest.Write(t, root, files{rpcFile: ""})
	expectRows(t, sampler, "unexpected content", "").Expect("", files{"rpc_ops": ""})
}

func TestRPCCaptures(t *testing.T) {
	expectRows(t, open(t, nfsRPC(), testenv.Capture(t, "procfs"), source.Filter{}), "", "").
		Expect("", files{"rpc_ops": "4329785", "auth_refreshes": "4338291", "getattr_ops": "4084818"})

	published, err := os.ReadFile(testenv.Capture(t, "node_exporter/expected/e2e-output.txt"))
	if err != nil {
		t.Fatal(err)
	}
	total := func(series string) string {
		var sum float64
		for _, match := range regexp.MustCompile(`(?mi)^node_nfs_`+series+` (\S+)$`).FindAllSubmatch(published, -1) {
			value, _ := strconv.ParseFloat(string(match[1]), 64)
			sum += value
		}
		return strconv.FormatFloat(sum, 'f', -1, 64)
	}
	want := files{
		"rpc_ops":             total("rpcs_total"),
		"rpc_retransmissions": total("rpc_retransmissions_total"),
		"auth_refreshes":      total("rpc_authentication_refreshes_total"),
	}
	for _, p := range procedures {
		methods := strings.ReplaceAll(strings.Join(p.names, "|"), "_", "")
		want[p.stem+"_ops"] = total(`requests_total\{method="(?:` + methods + `)",proto="."\}`)
	}
	expectRows(t, open(t, nfsRPC(), testenv.Capture(t, "node_exporter"), source.Filter{}), "", "").Expect("", want)
}

func TestADeepFUSEMountCostsNoOtherItsRow(t *testing.T) {
	deep := "device x mounted on " + strings.Repeat("/a", 1<<20) + " with fstype fuse.sshfs\n"
	root := sourcetest.Tree(t, files{ownStats: nfsSection("/a", 1) + deep + nfsSection("/b", 2)})
	r := expectRows(t, open(t, nfs(), root, source.Filter{}), "overlong line", "/a", "/b")
	r.Expect("/a", files{"write_bytes": "1", "rpc_ops": "25"})
	r.Expect("/b", files{"write_bytes": "2", "rpc_ops": "25"})
}
