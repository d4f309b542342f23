package basic

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestMain(m *testing.M) { testenv.SeedRapid(m) }

func TestKeysComeAndGo(t *testing.T) {
	read := reader(t, "meminfo")
	first := read("MemTotal: 1 kB\nActive: 2 kB\n")
	r := read("Active(anon): 3 kB\n\n  MemTotal: 4 kB\r\n")
	testenv.Check(t, r.Err)
	r.Expect("", values{"mem_total_bytes": "4096", "active_bytes": "", "active_anon_bytes": "3072"})
	if len(first.Schema.Metrics) != 2 {
		t.Errorf("a schema in use changed to %v", first.Schema.Metrics)
	}
}

func TestLineRecoversFromABadStart(t *testing.T) {
	for _, bad := range []string{"MemFree:", "MemFree: ?", "MemFree: 2 MB", "MemFree: -1 kB"} {
		read := reader(t, "meminfo")
		r := read("MemTotal: 1 kB\n" + bad + "\n")
		if r.Err == nil || slices.Contains(r.Rows[0].Known[1:], true) {
			t.Errorf("%q gave %v, %v", bad, r.Rows, r.Err)
		}
		r = read("MemTotal: 1 kB\nMemFree: 2 kB\n")
		testenv.Check(t, r.Err)
		r.Expect("", values{"mem_free_bytes": "2048"})
	}
}

func TestKeyedValuesDoNotDependOnEarlierReadings(t *testing.T) {
	schema := &metric.Schema{Set: "vmstat"}
	read := func(parse source.Parser, text string) values {
		var table metric.Table
		result := values{"ok": fmt.Sprint(parse([]byte(text), &table))}
		for i, m := range table.Schema.Metrics {
			if table.Rows[0].Known[i] {
				result[m.Name] = table.Rows[0].Get(i, m.Type).String()
			}
		}
		return result
	}
	keys := rapid.SampledFrom([]string{"a", "ab", "pgpgin", "nr_free_pages", "nr_free_pages_blocks"})
	ends := rapid.SampledFrom([]string{" 0", " 1", " 10", " 11", "  1", "\t1", " 12345678901", " 12345678902", " -1", " 1x", " ", ""})
	rapid.Check(t, func(t *rapid.T) {
		parse := describer(describeVmstat).newParser(schema, source.Filter{})
		lines := rapid.SliceOfN(rapid.Just("a 0"), 1, 6).Draw(t, "lines")
		for range 20 {
			at := rapid.IntRange(0, len(lines)-1).Draw(t, "line")
			key, _ := source.NextField([]byte(lines[at]))
			if rapid.Bool().Draw(t, "new key") {
				key = []byte(keys.Draw(t, "key"))
			}
			lines[at] = string(key) + ends.Draw(t, "value")
			text := strings.Join(lines, "\n") + rapid.SampledFrom([]string{"\n", "\n", "\n", "", "\nb 1\n"}).Draw(t, "end")
			got, want := read(parse, text), read(describer(describeVmstat).newParser(schema, source.Filter{}), text)
			if !maps.Equal(got, want) {
				t.Fatalf("%q gave %v, and at a first reading %v", text, got, want)
			}
		}
	})
}

// Sites write these names into queries, so they may never change.
func TestNamesKindsAndScales(t *testing.T) {
	for set, lines := range map[string]values{
		"meminfo": {
			"MemTotal: 1 kB":        "gauge mem_total_bytes 1024",
			"MemAvailable: 1 kB":    "gauge mem_available_bytes 1024",
			"MemFree: 1":            "gauge mem_free_bytes 1024",
			"Buffers: 1 kB":         "gauge buffers_bytes 1024",
			"Cached: 1 kB":          "gauge cached_bytes 1024",
			"Inactive(file): 1 kB":  "gauge inactive_file_bytes 1024",
			"KReclaimable: 1 kB":    "gauge kernel_reclaimable_bytes 1024",
			"SUnreclaim: 1 kB":      "gauge slab_unreclaimable_bytes 1024",
			"NFS_Unstable: 1 kB":    "gauge nfs_unstable_bytes 1024",
			"Committed_AS: 1 kB":    "gauge committed_as_bytes 1024",
			"DirectMap2M: 1 kB":     "gauge direct_map_2m_bytes 1024",
			"DirectMap64k: 1 kB":    "gauge direct_map_64k_bytes 1024",
			"GPUActive: 1 kB":       "gauge gpu_active_bytes 1024",
			"HugePages_Rsvd:     1": "gauge reserved_hugepages 1",
			"NewThing: 1":           "gauge new_thing_pages 1",
		},
		"vmstat": {
			"nr_free_pages 1":                     "gauge nr_free_pages 1",
			"nr_hugetlb 1":                        "gauge nr_hugetlb_pages 1",
			"nr_dirty 1":                          "gauge nr_dirty_pages 1",
			"nr_dirtied 1":                        "counter nr_dirtied_pages 1",
			"nr_foll_pin_acquired 1":              "counter nr_foll_pin_acquired_pages 1",
			"nr_kernel_stack 1":                   "gauge nr_kernel_stack_bytes 1024",
			"nr_kernel_stack 1\nnr_alloc_batch 0": "gauge nr_kernel_stacks 1",
			"nr_indirectly_reclaimable 1":         "gauge nr_indirectly_reclaimable_bytes 1",
			"nr_file_hugepages 1":                 "gauge nr_file_hugepages 1",
			"nr_file_pmdmapped 1":                 "gauge nr_file_pmdmapped_hugepages 1",
			"nr_tlb_remote_flush 1":               "counter nr_tlb_remote_flush_events 1",
			"nrswpin 1":                           "counter nrswpin_events 1",
			"workingset_nodes 1":                  "gauge workingset_nodes 1",
			"workingset_refault_file 1":           "counter workingset_refault_file_pages 1",
			"pgpgout 1":                           "counter pgpgout_bytes 1024",
			"pswpin 1":                            "counter pswpin_pages 1",
			"pgalloc_dma32 1":                     "counter pgalloc_dma32_pages 1",
			"pgmajfault 1":                        "counter pgmajfault_events 1",
			"pageoutrun 1":                        "counter pageoutrun_events 1",
			"kswapd_inodesteal 1":                 "counter kswapd_inodesteal_pages 1",
			"slabs_scanned 1":                     "counter slabs_scanned_objects 1",
			"compact_free_scanned 1":              "counter compact_free_scanned_pages 1",
			"thp_split_page 1":                    "counter thp_split_page_events 1",
		},
	} {
		for line, want := range lines {
			r := reader(t, set)(line + "\n")
			m := r.Schema.Metrics[0]
			if got := fmt.Sprintf("%s %s %s", m.Kind, m.Name, r.Value("", m.Name)); got != want || r.Err != nil {
				t.Errorf("%q gave %q, %v; want %q", line, got, r.Err, want)
			}
			expectDescribed(t, set, m)
		}
	}
}

// expectDescribed checks that a metric can be declared again from its name.
func expectDescribed(t *testing.T, set string, want metric.Metric) {
	t.Helper()
	def := definition(set)
	if got, ok := def.Describe(want.Name); !slices.Contains(def.Metrics, want) && (!ok || got != want) {
		t.Errorf("%+v is described as %+v, %t", want, got, ok)
	}
}

func TestLiveKeysCanBeDescribed(t *testing.T) {
	for _, set := range []string{"meminfo", "vmstat"} {
		for _, m := range sourcetest.MustSample(t, openAt(t, set, "/")).Schema.Metrics {
			expectDescribed(t, set, m)
		}
		if m, ok := definition(set).Describe("nounit"); ok {
			t.Errorf("%s describes %+v", set, m)
		}
	}
}
