package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"sync/atomic"
	"time"

	"strobe/bench/internal/harness"
)

// collector is a peer on the node. check fails if it has delivered nothing.
type collector struct {
	name string
	*harness.Process
	check func()
}

// startExporters starts those of node_exporter and collectd that were given, on the six basic sources at 1 s.
func (b *bench) startExporters(ctx context.Context, g *harness.Group) (collectors []collector) {
	for _, peer := range []struct {
		name, program string
		start         func(context.Context, *harness.Group, string, *atomic.Int64) *harness.Process
	}{{"node_exporter", b.nodeExporter, startNodeExporter}, {"collectd", b.collectd, startCollectd}} {
		if peer.program == "" {
			continue
		}
		var received atomic.Int64
		p := peer.start(ctx, g, peer.program, &received)
		collectors = append(collectors, collector{peer.name, p, func() {
			if received.Load() == 0 {
				harness.Check(p.Explain(errors.New("it delivered nothing")))
			}
		}})
	}
	return collectors
}

// startNodeExporter scrapes it over one connection, without TLS or compression.
func startNodeExporter(ctx context.Context, g *harness.Group, program string, received *atomic.Int64) *harness.Process {
	address := g.FreeAddress()
	p := g.Start("node_exporter", exec.Command(program, "--web.listen-address="+address, "--web.disable-exporter-metrics",
		"--collector.disable-defaults", "--collector.cpu", "--collector.stat", "--collector.meminfo", "--collector.vmstat",
		"--collector.vmstat.fields=.*", "--collector.netdev", "--collector.diskstats", "--collector.loadavg"))
	go func() {
		client := http.Client{Transport: &http.Transport{DisableCompression: true}}
		for ctx.Err() == nil {
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 330*time.Millisecond)))
			if response, err := client.Get("http://" + address + "/metrics"); err == nil {
				if n, _ := io.Copy(io.Discard, response.Body); response.StatusCode == http.StatusOK {
					received.Add(n)
				}
				response.Body.Close()
			}
		}
	}()
	p.AwaitListening()
	return p
}

// startCollectd has it send plain UDP to a socket that only counts.
func startCollectd(ctx context.Context, g *harness.Group, program string, received *atomic.Int64) *harness.Process {
	sink := harness.Must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	context.AfterFunc(ctx, func() { sink.Close() })
	go func() {
		for packet := make([]byte, 1<<16); ; {
			n, err := sink.Read(packet)
			received.Add(int64(n))
			if err != nil {
				return
			}
		}
	}()
	config := fmt.Sprintf("Hostname \"node\"\nFQDNLookup false\nBaseDir %q\nInterval 1\n", g.Dir)
	for _, plugin := range []string{"cpu", "memory", "vmem", "interface", "disk", "load", "network"} {
		config += "LoadPlugin " + plugin + "\n"
	}
	config += fmt.Sprintf("<Plugin vmem>\nVerbose true\n</Plugin>\n<Plugin network>\nServer \"127.0.0.1\" \"%d\"\n</Plugin>\n", sink.LocalAddr().(*net.UDPAddr).Port)
	return g.Start("collectd", exec.Command(program, "-f", "-C", g.WriteFile("collectd.conf", config)))
}
