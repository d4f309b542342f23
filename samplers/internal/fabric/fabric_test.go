package fabric

import (
	"errors"
	"fmt"
	"testing"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/samplers/internal/source"
	"strobe/samplers/internal/sourcetest"
)

func TestAbsentOnAnEmptyHost(t *testing.T) {
	for _, def := range Definitions() {
		testenv.Check(t, def.Schema().Validate())
		if _, err := def.Open(sourcetest.Env(def, t.TempDir())); !errors.Is(err, source.ErrAbsent) {
			t.Errorf("%s: %v, want absent", def.Name, err)
		}
	}
}

func FuzzDecoders(f *testing.F) {
	for _, seed := range []string{"4294967295", "N/A (no PMA)", "4: ACTIVE", "2.5 Gb/sec (1X SDR)", "1e99 Gb/sec", "7@1.5", "BS_200G"} {
		f.Add([]byte(seed))
	}
	decoders := []source.Decoder{saturating(32, 4), numberBefore(":"), decodeRate, numberBefore("@"), decodeLinkMode}
	f.Fuzz(func(t *testing.T, content []byte) {
		for i, decode := range decoders {
			if value, ok := decode(content); ok && !value.IsNull() && (value.Type() != metric.Uint || len(content) == 0) {
				t.Errorf("decoder %d made %v of %q", i, value, content)
			}
		}
		s := selection{columns: source.NewColumns("test", linkRate(""))}
		s.column(string(content))
		testenv.Check(t, s.columns.Schema().Validate())
	})
}

// BenchmarkSample reads a node with four ports, and one with four NICs.
func BenchmarkSample(b *testing.B) {
	files := map[string]string{}
	for i := range 4 {
		port := fmt.Sprintf("%smlx5_%d/ports/1/", class, i)
		files[port+"state"], files[port+"phys_state"], files[port+"rate"] = "4: ACTIVE\n", "5: LinkUp\n", "400 Gb/sec (4X NDR)\n"
		for _, c := range portCounters() {
			files[port+"counters/"+c.file] = "2880761508848\n"
		}
		for _, c := range infinibandDefaults[:11] { // those of mlx5
			files[port+"hw_counters/"+c.file] = "131\n"
		}
		nic := fmt.Sprintf("sys/class/cxi/cxi%d/device/", i)
		files[nic+"port/speed"], files[nic+"properties/link"] = "BS_200G\n", "1\n"
		for _, file := range append(slingshotDefaults.patterns(), "hni_sts_rx_ok_octets", "hni_sts_tx_ok_octets") {
			files[nic+"telemetry/"+string(file)] = "2880761508848@1734094386.309238000\n"
		}
	}
	root := sourcetest.Tree(b, files)
	for _, def := range Definitions() {
		b.Run(def.Name, func(b *testing.B) {
			sampler := open(b, def, root)
			table := &sourcetest.MustSample(b, sampler).Table
			b.ReportAllocs()
			for b.Loop() {
				_ = sampler.Sample(table)
			}
		})
	}
}
