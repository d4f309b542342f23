package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
	"strobe/samplers"
)

// ldmsPlugins read the same files as the six basic sets.
var ldmsPlugins = []string{"procstat", "meminfo", "vmstat", "procnetdev", "procdiskstats", "loadavg"}

// ldms is sampling ldmsds, and one more that pulls their sets into CSV files.
type ldms struct {
	*harness.Group
	program    string
	samplers   []*harness.Process
	aggregator *harness.Process
}

// startLDMS has the samplers tick at offset, and the aggregator pull at pull, into each interval.
func (b *bench) startLDMS(producers int, interval, offset, pull time.Duration) *ldms {
	l := &ldms{Group: harness.NewGroup(b.dir), program: b.ldmsd}
	defer func() {
		if l.aggregator == nil { // a daemon has failed to start
			l.Remove()
		}
	}()
	options := map[string]string{"procnetdev": "ifaces=" + instancesOf("netdev"), "procdiskstats": "device=" + instancesOf("diskstats")}
	var pulling strings.Builder
	for i := range producers {
		name := load.NodeName(i)
		var sampling strings.Builder
		for _, plugin := range ldmsPlugins {
			fmt.Fprintf(&sampling, "load name=%[1]s\nconfig name=%[1]s producer=%[2]s instance=%[2]s/%[1]s schema=%[1]s component_id=%[3]d %[4]s\n",
				plugin, name, i+1, options[plugin])
			fmt.Fprintf(&sampling, "start name=%s interval=%d offset=%d\n", plugin, interval.Microseconds(), offset.Microseconds())
		}
		sampler, port := l.startDaemon(name, sampling.String())
		l.samplers = append(l.samplers, sampler)
		fmt.Fprintf(&pulling, "prdcr_add name=%[1]s host=127.0.0.1 port=%[2]s xprt=sock type=active reconnect=500000\nprdcr_start name=%[1]s\n", name, port)
	}
	fmt.Fprintf(&pulling, "updtr_add name=all interval=%d offset=%d\nupdtr_prdcr_add name=all regex=.*\nupdtr_start name=all\n",
		interval.Microseconds(), pull.Microseconds())
	fmt.Fprintf(&pulling, "load name=store_csv\nconfig name=store_csv path=%s\n", l.Dir)
	for _, plugin := range ldmsPlugins {
		fmt.Fprintf(&pulling, "strgp_add name=%[1]s plugin=store_csv container=csv schema=%[1]s\nstrgp_start name=%[1]s\n", plugin)
	}
	l.aggregator, _ = l.startDaemon("aggregator", pulling.String(), "-m", fmt.Sprint(1+producers, "M")) // room for the sets
	return l
}

// instancesOf lists the devices that strobed reports, so that ldmsd reads the same.
func instancesOf(set string) string {
	config := samplers.DefaultConfig()
	plans := slices.DeleteFunc(config.Plans(samplers.Host{Root: "/"}), func(p samplers.Plan) bool { return p.Name != set })
	var names []string
	for _, row := range samplers.ReadOnce(context.Background(), plans)[0].Table.Rows {
		names = append(names, row.Instance)
	}
	return strings.Join(names, ",")
}

func (l *ldms) startDaemon(name, config string, args ...string) (p *harness.Process, port string) {
	host, port, _ := net.SplitHostPort(l.FreeAddress())
	lib := filepath.Join(filepath.Dir(filepath.Dir(l.program)), "lib")
	cmd := exec.Command(l.program, "-x", "sock:"+port+":"+host, "-c", l.WriteFile(name+".conf", config), "-r", l.Path(name+".pid"))
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+lib, "LDMSD_PLUGIN_LIBPATH="+lib+"/ovis-ldms", "ZAP_LIBPATH="+lib+"/ovis-ldms")
	p = l.Start(name, cmd)
	p.AwaitListening()
	return p, port
}

// ldmsRow is a line of a CSV file. Its values are all fields but the time and the producer.
type ldmsRow struct {
	time          metric.Time
	values, bytes int
}

// stored stops the daemons, and returns their rows. Every set must have some.
func (l *ldms) stored() (rows []ldmsRow) {
	l.Stop()
	for _, plugin := range ldmsPlugins {
		more, err := appendLDMSRows(rows, l.Path("csv/"+plugin))
		if err != nil || len(more) == len(rows) {
			harness.Check(l.aggregator.Explain(errors.Join(fmt.Errorf("it stored no rows of %s", plugin), err)))
		}
		rows = more
	}
	return rows
}

func appendLDMSRows(rows []ldmsRow, path string) ([]ldmsRow, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		first, rest, _ := strings.Cut(lines.Text(), ",")
		if seconds, err := strconv.ParseFloat(first, 64); err == nil { // or else it is the header
			rows = append(rows, ldmsRow{metric.Time(seconds * 1e6), strings.Count(rest, ",") - 1, len(lines.Bytes()) + 1})
		}
	}
	return rows, lines.Err()
}
