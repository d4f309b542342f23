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

// processPlugin has a set for each process.
const processPlugin = "linux_proc_sampler"

// ldms is sampling ldmsds, and one more that pulls their sets into CSV files.
type ldms struct {
	*harness.Group
	program    string
	sets       []ldmsSet
	samplers   []*harness.Process
	aggregator *harness.Process
}

// ldmsSet is a plugin as it is configured. Its name is also that of its schema, and of its CSV file.
type ldmsSet struct {
	name, plugin, options string
	// interval is the time between readings, and storeEvery that between the ones that are pulled.
	interval, storeEvery time.Duration
}

func basicLDMSSets(interval time.Duration) (sets []ldmsSet) {
	options := map[string]string{"procnetdev": "ifaces=" + instancesOf("netdev"), "procdiskstats": "device=" + instancesOf("diskstats")}
	for _, plugin := range ldmsPlugins {
		sets = append(sets, ldmsSet{plugin, plugin, options[plugin], interval, interval})
	}
	return sets
}

// startLDMS is startLDMSWith for the basic sets.
func (b *bench) startLDMS(producers int, interval, offset, pull time.Duration) *ldms {
	return b.startLDMSWith(basicLDMSSets(interval), producers, offset, pull)
}

// startLDMSWith has the samplers tick at offset, and the aggregator pull at pull, into each interval.
func (b *bench) startLDMSWith(sets []ldmsSet, producers int, offset, pull time.Duration) *ldms {
	l := &ldms{Group: harness.NewGroup(b.dir), program: b.ldmsd, sets: sets}
	defer func() {
		if l.aggregator == nil { // a daemon has failed to start
			l.Remove()
		}
	}()
	var room []string
	if len(sets) > len(ldmsPlugins) {
		room = []string{"-m", "16M"} // the default holds only small sets
	}
	var pulling strings.Builder
	for i := range producers {
		name := load.NodeName(i)
		var sampling strings.Builder
		for _, set := range sets {
			if set.plugin == processPlugin {
				sampling.WriteString("msg_enable\n") // it does not start without a way to hear of new processes
			}
			fmt.Fprintf(&sampling, "load name=%s plugin=%s\n", set.name, set.plugin)
			fmt.Fprintf(&sampling, "config name=%[1]s producer=%[2]s instance=%[2]s/%[1]s schema=%[1]s component_id=%[3]d %[4]s\n", set.name, name, i+1, set.options)
			fmt.Fprintf(&sampling, "start name=%s interval=%d offset=%d\n", set.name, set.interval.Microseconds(), offset.Microseconds())
		}
		sampler, port := l.startDaemon(name, sampling.String(), room...)
		l.samplers = append(l.samplers, sampler)
		fmt.Fprintf(&pulling, "prdcr_add name=%[1]s host=127.0.0.1 port=%[2]s xprt=sock type=active reconnect=500000\nprdcr_start name=%[1]s\n", name, port)
	}
	pulling.WriteString(ldmsUpdaters(sets, pull))
	fmt.Fprintf(&pulling, "load name=store_csv\nconfig name=store_csv path=%s\n", l.Dir)
	for _, set := range sets {
		fmt.Fprintf(&pulling, "strgp_add name=%[1]s plugin=store_csv container=csv schema=%[1]s\nstrgp_start name=%[1]s\n", set.name)
	}
	l.aggregator, _ = l.startDaemon("aggregator", pulling.String(), "-m", fmt.Sprint(16+producers, "M")) // room for the sets
	return l
}

// ldmsUpdaters configures one for each interval, so that no set is pulled more often than it is stored. The first set must be the fastest.
func ldmsUpdaters(sets []ldmsSet, pull time.Duration) string {
	schemas := map[time.Duration][]string{}
	for _, set := range sets {
		schemas[set.storeEvery] = append(schemas[set.storeEvery], set.name)
	}
	var config strings.Builder
	for interval, names := range schemas {
		name, offset := fmt.Sprint("every", interval), pull
		if interval > sets[0].interval {
			offset += sets[0].interval // after the reading, so that it need not wait for a whole interval
		}
		fmt.Fprintf(&config, "updtr_add name=%s interval=%d offset=%d\n", name, interval.Microseconds(), offset.Microseconds())
		if len(schemas) > 1 {
			fmt.Fprintf(&config, "updtr_match_add name=%s match=schema regex=^(%s)$\n", name, strings.Join(names, "|"))
		}
		fmt.Fprintf(&config, "updtr_prdcr_add name=%[1]s regex=.*\nupdtr_start name=%[1]s\n", name)
	}
	return config.String()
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
	for _, set := range l.sets {
		rows = append(rows, l.rowsOf(set.name)...)
	}
	return rows
}

// rowsOf returns those of one set, after the daemons have stopped. It must have some.
func (l *ldms) rowsOf(set string) []ldmsRow {
	rows, err := readLDMSRows(l.Path("csv/" + set))
	if err != nil || len(rows) == 0 {
		harness.Check(l.aggregator.Explain(errors.Join(fmt.Errorf("it stored no rows of %s", set), err)))
	}
	return rows
}

func readLDMSRows(path string) (rows []ldmsRow, err error) {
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
