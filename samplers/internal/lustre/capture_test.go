package lustre

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strobe/internal/testenv"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func sampleCapture(t *testing.T, def source.Definition, name string) *sourcetest.Result {
	t.Helper()
	return open(t, def, testenv.Capture(t, name), source.Filter{}).good()
}

func TestCaptureOf210(t *testing.T) {
	const name = "lustre-hpe-2.10.1"
	sampleCapture(t, client(), name).Expect("lustrefs", files{
		"read_bytes": "4194304", "write_bytes": "93813797294080", "write_ops": "89467810",
		"open_ops": "136", "getxattr_ops": "85", "mkdir_ops": "0", "open_time_us": "",
	})
	r := sampleCapture(t, osc(), name)
	r.Expect("lustrefs-OST0000", files{
		"write_bytes": "65298098221056", "write_time_us": "110277857878", "read_bytes": "0", "rpc_ops": "18215581", "punch_ops": "134",
	})
	if len(r.Rows) != 7 {
		t.Errorf("connections = %q", r.Instances())
	}
	r = sampleCapture(t, ost(), name)
	r.ExpectInstances("lustrefs-OST0000", "lustrefs-OST0002", "lustrefs-OST0004", "lustrefs-OST0006")
	r.Expect("lustrefs-OST0000", files{
		"write_bytes": "16552048697344", "read_bytes": "0", "statfs_ops": "35359",
		"total_bytes": "48300408438784", "free_inodes": "45927028", "evictions": "",
	})
	sampleCapture(t, mdt(), name).Expect("lustrefs-MDT0000", files{
		"open_ops": "10", "setattr_ops": "57", "available_bytes": "2295294328832", "total_inodes": "430405522",
	})
	r = sampleCapture(t, jobs(), name)
	r.Expect("lustrefs-OST0000/24", files{"write_bytes": "215147593728", "write_ops": "64575", "punch_ops": "1", "open_ops": ""})
	r.Expect("lustrefs-MDT0000/43", files{"setattr_ops": "1", "open_ops": "0", "write_bytes": ""})
	if len(r.Rows) != 50 {
		t.Errorf("jobs = %q", r.Instances())
	}
	sampleCapture(t, lnet(), name).Expect("", files{
		"peak_in_flight_messages": "28", "tx_messages": "101719323", "rx_messages": "101719291",
		"tx_bytes": "21201322992", "rx_bytes": "53029565353720",
	})
}

func TestCaptureOf214Client(t *testing.T) {
	const name, stats = "lustre-ddn-2.14-client", debugRoot + "/llite/ai400x2-ff47bce9ca35d800/stats"
	n := open(t, client(), sourcetest.Copy(t, testenv.Capture(t, name)), source.Filter{})
	r := n.good()
	want := files{}
	published := regexp.MustCompile(`(?m)^lustre_client_stats\{operation="(\w+)".* (\d+)$`)
	for _, match := range published.FindAllStringSubmatch(testenv.ReadFile(t, testenv.Capture(t, name, "expected/metrics.txt")), -1) {
		// These two describe the open cache, and are not operations.
		if match[1] != "opencount" && match[1] != "openclosetime" {
			want[match[1]+"_ops"] = match[2]
		}
	}
	r.Expect("ai400x2", want)
	if len(want) != 12 {
		t.Errorf("compared %d values", len(want))
	}
	r.Expect("ai400x2", files{"read_bytes": "0", "read_time_us": "0", "mkdir_time_us": "23731812831"})

	n.write(files{stats: testenv.ReadFile(t, filepath.Join(n.root, stats)) + "read_bytes 2 samples [bytes] 1 4096 4097 0\n"})
	n.good().Expect("ai400x2", files{"read_bytes": "4097", "open_ops": "35955554"})
}

func TestCaptureOf214Jobs(t *testing.T) {
	const name = "lustre-ddn-2.14-jobstats"
	r := sampleCapture(t, jobs(), name)
	r.Expect("es01a-OST0001/SLURM_JOB10:0:es18kxe-co-client", files{
		"write_bytes": "11025514496", "write_ops": "861", "write_time_us": "7304967", "read_bytes": "0", "punch_ops": "85",
	})
	if len(r.Rows) != 16 {
		t.Errorf("jobs = %q", r.Instances())
	}
	if _, err := ost().Open(sourcetest.Env(ost(), testenv.Capture(t, name))); !errors.Is(err, source.ErrAbsent) {
		t.Errorf("lustre_ost with no stats: %v", err)
	}
}

// Telegraf's tree gives an OST and an MDT one name, and its results merge them.
func TestCaptureOfTelegraf(t *testing.T) {
	const name = "lustre-telegraf"
	ostRows, mdtRows, jobRows := sampleCapture(t, ost(), name), sampleCapture(t, mdt(), name), sampleCapture(t, jobs(), name)
	const ofOST = " read_bytes write_bytes read_calls write_calls create destroy get_info set_info punch quotactl "
	compared := 0
	for line := range strings.Lines(testenv.ReadFile(t, testenv.Capture(t, name, "expected/expected.out"))) {
		tags, fields, _ := strings.Cut(strings.TrimSpace(line), " ")
		id, isJob := strings.CutPrefix(strings.TrimSuffix(tags, ",name=OST0001"), "lustre2,jobid=")
		if !isJob && tags != "lustre2,name=OST0001" {
			continue
		}
		for field := range strings.SplitSeq(fields, ",") {
			key, value, _ := strings.Cut(strings.TrimSuffix(field, "u"), "=")
			key, onOST := strings.CutPrefix(strings.TrimPrefix(key, "jobstats_"), "ost_")
			onOST = onOST || strings.Contains(ofOST, " "+key+" ")
			if !strings.HasSuffix(key, "_bytes") {
				key = strings.TrimSuffix(key, "_calls") + "_ops"
			}
			rows, instance := mdtRows, "OST0001"
			switch {
			case isJob && onOST:
				rows, instance = jobRows, "OST0001/"+id
			case isJob:
				rows, instance = jobRows, "OST0001.mdt/"+id
			case onOST:
				rows = ostRows
			}
			if rows.Schema.Index(key) >= 0 {
				rows.Expect(instance, files{key: value})
				compared++
			}
		}
	}
	if compared != 76 {
		t.Errorf("compared %d values", compared)
	}
}
