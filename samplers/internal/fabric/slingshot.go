package fabric

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const (
	nicReceived = iota
	nicSent
	nicRate
	nicLinkUp
)

func slingshotDefaults() catalogue {
	return catalogue{
		{"hni_pcs_corrected_cw", "Code words received with errors that were corrected"},
		{"hni_pcs_uncorrected_cw", "Code words received with errors that could not be corrected"},
		{"hni_llr_rx_replay_event", "Link-level replays received"},
		{"hni_llr_tx_replay_event", "Link-level replays sent"},
		{"pct_spt_timeouts", "Packets whose response did not come in time"},
		{"pct_sct_timeouts", "Requests to close a connection that timed out"},
		{"pct_retry_srb_requests", "Requests sent again"},
	}
}

func slingshot() source.Definition {
	const name = "slingshot"
	defaults := slingshotDefaults()
	standard := []metric.Metric{
		nicReceived: source.Counter("rx", "bytes", "Bytes received in good frames"),
		nicSent:     source.Counter("tx", "bytes", "Bytes sent in good frames"),
		nicRate:     linkRate("Link rate in each direction"),
		nicLinkUp:   code("link_up", "1 if the link is up, otherwise 0"),
	}
	return source.Definition{
		Name:        name,
		Help:        "HPE Slingshot NICs, from /sys/class/cxi.",
		Instance:    "the NIC: `cxi0`",
		Metrics:     slices.Concat(standard, defaults.metrics()),
		Extra:       "A counter for each file in `telemetry` that `hw_counters` selects; " + driverNaming + ".",
		Describe:    describeDriverCounter,
		MinInterval: 100 * time.Millisecond,
		Options:     func() any { return &options{HWCounters: defaults.patterns()} },
		Open: func(env source.Env) (source.Sampler, error) {
			s := &nicScanner{
				class:  env.Path("sys/class/cxi"),
				filter: env.Filter,
				driver: selection{
					columns:  source.NewColumns(name, standard...),
					known:    defaults,
					patterns: env.Options.(*options).HWCounters,
					decode:   numberBefore("@"),
				},
			}
			return source.OpenGroup(s.scan, "no NICs to sample in "+s.class)
		},
	}
}

type nicScanner struct {
	class  string
	filter source.Filter
	driver selection
}

func (s *nicScanner) scan() (*metric.Schema, []source.Member, error) {
	var members []source.Member
	nics, firstErr := source.EntryNames(s.class)
	for _, nic := range nics {
		if !s.filter.Keeps(nic) {
			continue
		}
		m := source.Member{Instance: nic}
		in := func(path string) string { return filepath.Join(s.class, nic, "device", path) }
		m.Add(nicReceived, numberBefore("@"), in("telemetry/hni_sts_rx_ok_octets"))
		m.Add(nicSent, numberBefore("@"), in("telemetry/hni_sts_tx_ok_octets"))
		if !m.Add(nicRate, decodeLinkMode, in("port/speed")) {
			m.Add(nicRate, source.ZeroIsUnknown(source.Times(bytesPerGigabit/1000)), in("properties/speed"))
		}
		m.Add(nicLinkUp, source.Times(1), in("properties/link"))
		firstErr = cmp.Or(firstErr, s.driver.addTo(&m, in("telemetry")))
		// A virtual function has none of these files.
		if len(m.Attributes) > 0 {
			members = append(members, m)
		}
	}
	return s.driver.columns.Schema(), members, firstErr
}

// decodeLinkMode reads "BS_200G" or "ck400G". A link that is down has a word
// with no rate in it.
func decodeLinkMode(content []byte) (metric.Value, bool) {
	mode, hasRate := bytes.CutSuffix(content, []byte("G"))
	digits := mode[len(bytes.TrimRight(mode, "0123456789")):]
	gigabits, ok := source.ParseUint(digits)
	if !hasRate || !ok || gigabits == 0 || len(digits) > 6 {
		return metric.Value{}, true
	}
	return metric.UintValue(gigabits * bytesPerGigabit), true
}
