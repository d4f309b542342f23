package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

func withConfig(role, path string, flags ...string) *exec.Cmd {
	flags = append(flags, "--config", path)
	if role == "node" {
		return command("strobed", flags...)
	}
	return command("strobe", append([]string{"aggregate"}, flags...)...)
}

func savedOnWindows(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

func TestBadConfigurationNamesFileLineAndKey(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ role, text, place, advice string }{
		{"node", "[sampling]\n\nintervl = '1s'\n", "3: sampling.intervl", `"interval"`},
		{"node", "# a comment\n[smpling]\ninterval = '1s'\n", "2: smpling", `"sampling"`},
		{"node", "[sampling]\ninterval = 1\n", "2: sampling.interval", `"100ms"`},
		{"node", "[sampling]\ninterval = '9ms'\n", "2: sampling.interval", "10ms to 1h"},
		{"node", "[sampling]\nonly = ['meminf']\n", "2: sampling.only", `"meminfo"`},
		{"node", "[samplers.infinband]\nenabled = true\n", "1: samplers.infinband", `"infiniband"`},
		{"node", "[samplers.cpu]\nenabled = 'yes'\n", "2: samplers.cpu.enabled", "true"},
		{"node", "[node]\nname = '../../etc'\n", "2: node.name", "../../etc"},
		{"node", "[node]\nname = 'n1\n", "2:", ""},
		{"root", "[store]\nformat = ['csv']\n", "2: store.format", `"formats"`},
		{"root", "[store]\nformats = ['xml']\n", "2: store.formats", `"parquet"`},
		{"root", "[aggregator]\nlisten = '127.0.0.1:99999'\n", "2: aggregator.listen", "65535"},
		{"root", "[aggregator]\nin_step_nodes = -1\n", "2: aggregator.in_step_nodes", "negative"},
		{"root", "[score]\n\npower = '700GB'\n", "3: score.power", `"700W"`},
		{"root", "[security]\nkey_file = 'absent.key'\n", "2: security.key_file", "strobe keygen"},
	} {
		for _, text := range []string{test.text, savedOnWindows(test.text)} {
			path := write(t, tempDir(t), "bad.toml", text)
			fails(t, withConfig(test.role, path, "--check"), 1, path+":"+test.place, test.advice)
		}
	}
	for _, role := range []string{"node", "root"} {
		fails(t, withConfig(role, tempDir(t)+"/absent.toml", "--check"), 1, "absent.toml", "no such file")
	}
}

func TestBadConfigurationStopsAStart(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	fails(t, withConfig("root", c.rootConfig("flush_intervl = '1s'\n")), 1, "root.toml:6: store.flush_intervl")
	fails(t, withConfig("node", c.nodeConfig("n1", "bufer = '1MiB'\n")), 1, "node.toml:9: upstream.bufer")
	checkEmpty(t, c.dir)
}

func TestConfigurationSavedOnWindows(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.useNewKey()
	paths := map[string]string{}
	for role, original := range map[string]string{"root": c.rootConfig(""), "node": c.nodeConfig("n1", onlyLoadavg)} {
		paths[role] = write(t, tempDir(t), "windows.toml", savedOnWindows(read(t, original)))
		equal(t, "--check", start(t, withConfig(role, paths[role], "--check")).expect(0).stdout.String(), paths[role]+" is valid\n")
	}
	checkEmpty(t, c.dir)
	start(t, withConfig("root", paths["root"])).stderr.Await(t, "msg=listening")
	start(t, withConfig("node", paths["node"]))
	c.awaitFreshRows("loadavg")
}

func TestBadTreeConfigurationNamesFileLineAndKey(t *testing.T) {
	t.Parallel()
	const good = "[[reduce]]\nname = 'm_10s'\nset = 'meminfo'\nwindow = '10s'\nby = 'cluster'\nops = ['mean']\n"
	// The fault is in the second rule, which starts on line 7.
	rule := func(changes ...string) string {
		return good + strings.NewReplacer(append(changes, "m_10s", "other")...).Replace(good)
	}
	for _, test := range []struct{ role, text, place, advice string }{
		{"relay", rule("'10s'", "'1500ms'"), "10: reduce.window", "1h"},
		{"relay", rule("window = '10s'\n", ""), "7: reduce.window", "1h"},
		{"relay", rule("cluster", "rack"), "11: reduce.by", "group"},
		{"relay", rule("mean", "avg"), "12: reduce.ops", "mean"},
		{"relay", rule("mean", "outliers", "cluster", "node"), "12: reduce.ops", "outliers"},
		{"relay", rule("cluster", "group"), "7: reduce.groups", ""},
		{"relay", rule("cluster", "group") + "groups = { r1 = 'n[1-' }\n", "13: reduce.groups", "n[1-"},
		{"relay", rule() + "derived = { x_ratio = '1 +' }\n", "13: reduce.derived", "x_ratio"},
		{"relay", rule() + "forward_row = false\n", "13: reduce.forward_row", `"forward_raw"`},
		{"relay", good + good, "8: reduce.name", "another rule"},
		{"relay", rule("m_10s", "cpu"), "8: reduce.name", `"cpu_10s"`},
		{"relay", rule("m_10s", "gaps"), "8: reduce.name", "Strobe's own"},
		{"relay", rule("meminfo", "m_10s"), "9: reduce.set", "written by a rule"},
		{"relay", "[reduce]\nname = 'x'\n", "1: reduce", "not a table"},
		{"relay", "[tier]\ngossip = '127.0.0.1:99999'\n", "2: tier.gossip", "65535"},
		{"relay", "[tier]\njoin = 'localhost:7412'\n", "2: tier.join", "["},
		{"relay", "[tier]\nadvertise = 'localhost:7411'\n", "2: tier.advertise", "without a port"},
		{"relay", "[tier]\nkey_file = 'absent.key'\n", "2: tier.key_file", "strobe keygen"},
		{"relay", "[upstream]\n", "1: upstream.addresses", "agg1:7411"},
		{"relay", "[upstream]\naddresses = ['localhost:0']\n", "2: upstream.addresses", "other than 0"},
		{"relay", "[upstream]\naddresses = ['localhost']\nspool = 'x'\n", "3: upstream.spool", "unknown key"},
		{"relay", "[upstream]\naddresses = ['localhost']\n[store]\n", "3: store", "a relay has [upstream]"},
		{"node", "[upstream]\naddresses = []\n", "2: upstream.addresses", "agg1:7411"},
		{"node", "[upstream]\nspool = true\n", "2: upstream.spool", "true"},
	} {
		path := write(t, tempDir(t), "bad.toml", test.text)
		fails(t, withConfig(test.role, path, "--check"), 1, path+":"+test.place, test.advice)
	}
}
