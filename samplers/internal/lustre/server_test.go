package lustre

import (
	"testing"

	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestOSTWithStatsInDebugfs(t *testing.T) {
	const name, storage = "scratch-OST000a", sysRoot + "/osd-ldiskfs/scratch-OST000a/"
	n := openTree(t, ost(), files{
		sysRoot + "/obdfilter/" + name + "/num_exports":    "12\n",
		sysRoot + "/obdfilter/" + name + "/eviction_count": "3\n",
		storage + "kbytestotal":                            "1000\n",
		storage + "kbytesfree":                             "400\n",
	})
	r := n.bad("debugfs")
	expectBlocked(t, r.Err, "debugfs", "mount -t debugfs")
	r.Expect(name, files{"read_bytes": "", "total_bytes": "1024000", "available_bytes": "", "exports": "12", "evictions": "3"})

	n.write(files{debugRoot + "/obdfilter/" + name + "/stats": fullStats("read_bytes", "prealloc"), storage + "kbytesavail": "300\n"})
	n.rescan()
	n.good().Expect(name, files{"read_bytes": "3393651645", "fallocate_ops": "35955554", "available_bytes": "307200"})

	for _, content := range []string{"many\n", "18446744073709551615\n"} {
		n.write(files{storage + "kbytesfree": content})
		n.bad("kbytesfree").Expect(name, files{"free_bytes": "", "total_bytes": "1024000", "read_bytes": "3393651645"})
	}
}

func TestMDTCountsBytesAsRequestsIn212(t *testing.T) {
	openTree(t, mdt(), files{procRoot + "/mdt/fs-MDT000a/md_stats": "write_bytes 2 samples [reqs] 10 20 30\n"}).
		good().Expect("fs-MDT000a", files{"write_bytes": "30", "write_ops": "2", "write_time_us": ""})
}

const lnetStats = "sys/kernel/debug/lnet/stats"

func TestLNetWrapsAndResets(t *testing.T) {
	n := openTree(t, lnet(), files{lnetStats: ""})
	for _, step := range []struct{ line, tx, rx string }{
		{"1 9 0 4294967290 50 0 0 1000 2000 0 0", "4294967290", "50"},
		{"1 9 0 5 60 0 0 1100 2100 0 0", "4294967301", "60"},
		{"1 9 0 4294967290 70 0 0 1200 2200 0 0", "8589934586", "70"},
		{"1 9 0 3 2 0 0 10 20 0 0", "3", "2"},     // cleared, though it looks like a wrap
		{"1 9 0 1 1 0 0 900 900 0 0\n", "1", "1"}, // cleared, and the bytes have regrown
	} {
		n.write(files{lnetStats: step.line})
		n.good().Expect("", files{"tx_messages": step.tx, "rx_messages": step.rx})
	}
	n.write(files{lnetStats: "1 9 0 x 7 0 0 901 902 0 0\n"})
	n.bad("unexpected").Expect("", files{"tx_messages": "", "rx_messages": "7", "rx_bytes": "902"})
	n.write(files{lnetStats: "1 9 0 8 7\n"})
	n.bad("unexpected").Expect("", files{"tx_messages": "", "rx_bytes": ""})
}

func TestLNetFilterSelectsMetrics(t *testing.T) {
	root := sourcetest.Tree(t, files{lnetStats: "1 2 3 4 5 6 7 8 9 10 11\n"})
	r := open(t, lnet(), root, source.Filter{Include: []source.Pattern{"rx_*"}}).good()
	r.Expect("", files{"rx_messages": "5", "rx_bytes": "9"})
	if len(r.Schema.Metrics) != 2 {
		t.Errorf("metrics = %v", r.Schema.Metrics)
	}
	open(t, lnet(), root, source.Filter{Include: []source.Pattern{"typo"}}).bad("typo").ExpectInstances()
}
