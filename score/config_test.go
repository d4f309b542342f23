package score

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"strobe/internal/tomlconf"
	"strobe/score/findings"
)

func parseConfig(section string) (Config, error) {
	var file struct {
		Score Config `toml:"score"`
	}
	err := tomlconf.Parse("site.toml", []byte("[score]\n"+section), &file)
	return file.Score, err
}

func TestConfig(t *testing.T) {
	got, err := parseConfig(`lustre_bandwidth = { scratch = "80GB/s", home = "1 GiB/s" }
fair_share = "rank"
memory_bandwidth = "400GB/s"
power = "1.2kW"
skip_findings = ["fewer_nodes"]
thresholds = { idle_pct = 2, io_volume_bytes = 5e9 }`)
	if err != nil {
		t.Fatal(err)
	}
	want := Config{LustreBandwidth: map[string]bandwidth{"scratch": 80e9, "home": 1 << 30}, FairShare: "rank", MemoryBandwidth: 400e9, Power: 1200,
		Config: findings.Config{SkipFindings: []string{"fewer_nodes"}, Thresholds: map[string]float64{"idle_pct": 2, "io_volume_bytes": 5e9}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestBadConfigNamesLineAndKey(t *testing.T) {
	for section, key := range map[string]string{
		`fair_share = "core"`:                       "fair_share",
		`power = "700"`:                             "power",
		`thresholds = { idle_pc = 2 }`:              "thresholds.idle_pc",
		`thresholds = { idle_pct = 101 }`:           "thresholds.idle_pct",
		`thresholds = { min_samples = 0 }`:          "thresholds.min_samples",
		`skip_findings = ["lazy"]`:                  "skip_findings",
		`power = "0W"`:                              "power",
		`memory_bandwidth = "400GB"`:                "memory_bandwidth",
		`lustre_bandwidth = { scratch = "80Gb/s" }`: "lustre_bandwidth.scratch",
	} {
		if _, err := parseConfig(section); err == nil || !strings.HasPrefix(err.Error(), "site.toml:2: score."+key+":") {
			t.Errorf("%s gives %v", section, err)
		}
	}
}

func TestComputeRefusesBadConfig(t *testing.T) {
	for _, cfg := range []Config{{FairShare: "core"}, {Power: -1}, {MemoryBandwidth: -1}, {LustreBandwidth: map[string]bandwidth{"home": -1}}} {
		if _, err := Compute(t.Context(), sourceOf(), jobOn(0, 1, "a"), cfg); err == nil {
			t.Errorf("%+v is accepted", cfg)
		}
	}
}
