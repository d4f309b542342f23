package lustre

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

const (
	ostJobs      = procRoot + "/obdfilter/fs-OST0000/job_stats"
	otherOSTJobs = procRoot + "/obdfilter/fs-OST0001/job_stats"
)

// manyJobs returns job_stats as Lustre 2.16 prints it. Job i wrote i bytes.
func manyJobs(count, lastActive int) string {
	var idle, text strings.Builder
	for name := range strings.FieldsSeq("getattr setattr punch sync destroy create statfs get_info set_info quotactl prealloc") {
		fmt.Fprintf(&idle, "  %-16s { samples: %11d, unit: usecs, min: %8[2]d, max: %8[2]d, sum: %16[2]d, sumsq: %18[2]d }\n", name+":", 0)
	}
	text.WriteString("job_stats:\n")
	for i := range count {
		fmt.Fprintf(&text, `- job_id:          %[1]d
  snapshot_time:   %[2]d.887515895 secs.nsecs
  start_time:      1723102025.057286226 secs.nsecs
  elapsed_time:    12622.830229669 secs.nsecs
  read_bytes:      { samples:           2, unit: bytes, min:     4096, max:     4096, sum:             8192, sumsq:           33554432, hist: { 4K: 2 } }
  write_bytes:     { samples:         700, unit: bytes, min:        0, max: 16777216, sum: %16[1]d, sumsq: 166242808078794752, hist: { 4M: 30, 8M: 70, 16M: 600 } }
  read:            { samples:           2, unit: usecs, min:       10, max:       20, sum:               30, sumsq:                500 }
  write:           { samples:         700, unit: usecs, min:       65, max:    34699, sum:          7304967, sumsq:        80724646151 }
%[3]s`, i, lastActive, idle.String())
	}
	return text.String()
}

func job(id string, written int) string {
	return fmt.Sprintf("- job_id:          %s\n  write_bytes:     { samples: 1, unit: bytes, min: 1, max: 1, sum: %d }\n", id, written)
}

func TestJobRows(t *testing.T) {
	openTree(t, jobs(), files{ostJobs: `- job_id:          4211
  snapshot_time:   1723114647.887515895 secs.nsecs
  start_time:      1723102025.057286226 secs.nsecs
  read_bytes:      { samples:           3, unit: bytes, min:    4096, max:16777216, sum:        16785408, sumsq: 9, hist: {  } }
  write_bytes:     { samples:10000000000, unit: bytes, min:16777216, max:16777216, sum:167772160000000000 }
  read:            { samples:           4, unit: usecs, min:        1, max:       70, sum:               90, sumsq: 5262 }
  prealloc:        { samples:           6, unit:  reqs }
  not_yet_known:   { samples:           7, unit:  reqs }
`}).good().Expect("fs-OST0000/4211", files{
		"read_bytes": "16785408", "read_ops": "3", "read_time_us": "90", "write_bytes": "167772160000000000",
		"write_ops": "10000000000", "write_time_us": "", "fallocate_ops": "6", "open_ops": "",
	})
}

func TestOddJobIDsAreKeptApart(t *testing.T) {
	ids := [][2]string{
		{"", ""}, {"kworker/86:1.0", "kworker/86:1.0"}, {`"a:0:host"`, "a:0:host"}, {"a", "a"}, {"a ", "a "},
		{`"kworker\x2F86\x3A2.0"`, "kworker/86:2.0"}, {`"two\x20words\x0A"`, `two words\x0a`}, {"\xe9", `\xe9`},
		{`\xe9`, `\x5cxe9`}, {`"\xZZ"`, `\x5cxZZ`}, {`"`, `"`}, {"read_bytes: { x }", "read_bytes: { x }"},
	}
	text := "job_stats:\n"
	for i, id := range ids {
		text += job(id[0], i)
	}
	r := openTree(t, jobs(), files{ostJobs: text + job("a", 999)}).good()
	if len(r.Rows) != len(ids) {
		t.Errorf("instances = %q", r.Instances())
	}
	for i, id := range ids {
		r.Expect("fs-OST0000/"+id[1], files{"write_bytes": strconv.Itoa(i)})
	}
}

func TestBadJobStatsCostOnlyTheirOwnValues(t *testing.T) {
	for name, c := range map[string]struct{ content, second string }{
		"bad number": {job("1", 10) + strings.Replace(job("2", 20), "20", "2x", 1), "fs-OST0000/2"},
		"cut short":  {job("1", 10) + strings.TrimSuffix(job("2", 20), "0 }\n"), "fs-OST0000/2"},
		"lost ID":    {job("1", 10) + strings.Replace(job("2", 20), "job_id", "j\x00b", 1), ""},
		"long ID":    {job("1", 10) + job(strings.Repeat("x", 2000), 20), ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := openTree(t, jobs(), files{ostJobs: c.content, otherOSTJobs: job("1", 30)}).bad("unexpected content")
			r.Expect("fs-OST0000/1", files{"write_bytes": "10"})
			r.Expect("fs-OST0001/1", files{"write_bytes": "30"})
			if c.second == "" {
				r.ExpectInstances("fs-OST0000/1", "fs-OST0001/1")
			} else {
				r.Expect(c.second, files{"write_bytes": "", "write_ops": "1"})
			}
		})
	}
}

func TestJobsAndTargetsComeAndGo(t *testing.T) {
	n := openTree(t, jobs(), files{ostJobs: ""})
	n.good().ExpectInstances()
	n.write(files{ostJobs: job("1", 10) + job("2", 20), otherOSTJobs: job("1", 30)})
	n.rescan()
	n.good().ExpectInstances("fs-OST0000/1", "fs-OST0000/2", "fs-OST0001/1")
	n.write(files{ostJobs: job("2", 25)})
	n.remove(filepath.Dir(otherOSTJobs))
	n.rescan()
	r := n.good()
	r.ExpectInstances("fs-OST0000/2")
	r.Expect("fs-OST0000/2", files{"write_bytes": "25"})
	if remembered := len(n.sampler.(*jobsSampler).targets[0].entries); remembered != 1 {
		t.Errorf("%d IDs are remembered", remembered)
	}
}

func TestJobsFilter(t *testing.T) {
	text := job("1", 1) + job("kworker/0:1", 2)
	root := sourcetest.Tree(t, files{ostJobs: text, otherOSTJobs: text})
	opens := countOpens(t, filepath.Join(root, otherOSTJobs))
	for _, filter := range []source.Filter{
		{Include: []source.Pattern{"fs-OST0000/[0-9]*"}},
		{Exclude: []source.Pattern{"*0001", "*/kworker"}},
		{Include: []source.Pattern{"*/1"}, Exclude: []source.Pattern{"fs-OST0001/*"}},
	} {
		open(t, jobs(), root, filter).good().ExpectInstances("fs-OST0000/1")
	}
	open(t, jobs(), root, source.Filter{Include: []source.Pattern{"work-*"}}).bad("work-*").ExpectInstances()
	if opens() != 0 {
		t.Error("an excluded target was opened")
	}
}

func TestTenThousandJobsInOneRead(t *testing.T) {
	n := openTree(t, jobs(), files{ostJobs: manyJobs(10000, 0)})
	opens := countOpens(t, filepath.Join(n.root, ostJobs))
	n.rescan()
	r := n.good()
	if count := opens(); count != 1 || len(r.Rows) != 10000 {
		t.Fatalf("%d rows from %d opens", len(r.Rows), count)
	}
	column := r.Schema.Index("write_bytes")
	for i, row := range r.Rows {
		if row.Instance != "fs-OST0000/"+strconv.Itoa(i) || row.Get(column, metric.Uint) != metric.UintValue(uint64(i)) {
			t.Fatalf("row %d is %s with %s bytes", i, row.Instance, row.Get(column, metric.Uint))
		}
	}
}

func TestIdleJobsAreCutFirst(t *testing.T) {
	const targets, each, activeEvery = 8, 10000, 10
	tree := files{}
	for target := range targets {
		var text strings.Builder
		for i := range each {
			lastActive := 1000 + i%activeEvery
			fmt.Fprintf(&text, "%s  snapshot_time:   %d\n", job(strconv.Itoa(i), i), lastActive)
		}
		tree[fmt.Sprintf("%s/obdfilter/fs-OST%04x/job_stats", procRoot, target)] = text.String()
	}
	n := openTree(t, jobs(), tree)
	r := n.bad("idle for longest are left out")
	if columns := len(r.Schema.Metrics); len(r.Rows) != metric.MaxTableValues/columns {
		t.Errorf("%d rows of %d values", len(r.Rows), columns)
	}
	var keptByAge [activeEvery]int
	column := r.Schema.Index("write_bytes")
	for _, row := range r.Rows {
		if !strings.HasSuffix(row.Instance, "/"+row.Get(column, metric.Uint).String()) {
			t.Fatalf("%s has another job's values", row.Instance)
		}
		keptByAge[row.Bits[column]%activeEvery]++
	}
	const all = targets * each / activeEvery
	if want := []int{0, 0, 0, 0, 0, len(r.Rows) - 4*all, all, all, all, all}; !slices.Equal(keptByAge[:], want) {
		t.Errorf("kept by last activity: %v, want %v", keptByAge, want)
	}
	sourcetest.ExpectNoAllocs(t, n.sampler)
}

// BenchmarkTenThousandJobs reads and parses about 20 MB of the longest form of job_stats.
func BenchmarkTenThousandJobs(b *testing.B) {
	benchmark(b, jobs(), sourcetest.Tree(b, files{ostJobs: manyJobs(10000, 1723114647)}))
}
