package samplers

import (
	"strings"
	"testing"
)

func TestKernelKeysTranslateBothWays(t *testing.T) {
	for set, keys := range map[string]string{
		"meminfo": "MemTotal Active(anon) SReclaimable HugePages_Rsvd Hugepagesize DirectMap2M",
		"vmstat": "nr_free_pages nr_dirty nr_page_table_pages nr_shmem_hugepages nr_shmem_pmdmapped nr_anon_transparent_hugepages " +
			"nr_kernel_stack pgpgin pgfault numa_pte_updates numa_pages_migrated oom_kill workingset_nodes workingset_nodereclaim",
	} {
		for key := range strings.FieldsSeq(keys) {
			name, scale := MetricOfKey(set, strings.ToUpper(key))
			_, declared := Describe(set, name)
			if back, backScale := KeyOfMetric(set, name); !declared || back != key || backScale != scale {
				t.Errorf("%s is %s times %d (declared: %t), which is %s times %d", key, name, scale, declared, back, backScale)
			}
		}
	}
}
