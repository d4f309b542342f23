package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"strobe/bench/internal/harness"
)

// collector is a peer on the node. check reports if it has delivered nothing.
type collector struct {
	name string
	*harness.Process
	check func() error
}

// startExporters starts those of node_exporter and collectd that were given, on the six basic sources at 1 s.
func (b *bench) startExporters(ctx context.Context, g *harness.Group) (collectors []collector, err error) {
	for _, peer := range []struct {
		name, program string
		start         func(context.Context, *harness.Group, string, *atomic.Int64) (*harness.Process, error)
	}{{"node_exporter", b.nodeExporter, startNodeExporter}, {"collectd", b.collectd, startCollectd}} {
		if peer.program == "" {
			continue
		}
		var received atomic.Int64
		p, err := peer.start(ctx, g, peer.program, &received)
		if err != nil {
			return nil, err
		}
		collectors = append(collectors, collector{peer.name, p, func() error {
			if received.Load() == 0 {
				return p.Explain(errors.New("it delivered nothing"))
			}
			return nil
		}})
	}
	return collectors, nil
}

// startNodeExporter scrapes it over one connection, without TLS or compression.
func startNodeExporter(ctx context.Context, g *harness.Group, program string, received *atomic.Int64) (*harness.Process, error) {
	address, err := g.FreeAddress()
	if err != nil {
		return nil, err
	}
	p, err := g.Start("node_exporter", exec.Command(program, "--web.listen-address="+address, "--web.disable-exporter-metrics",
		"--collector.disable-defaults", "--collector.cpu", "--collector.stat", "--collector.meminfo", "--collector.vmstat",
		"--collector.vmstat.fields=.*", "--collector.netdev", "--collector.diskstats", "--collector.loadavg"))
	if err != nil {
		return nil, err
	}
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
	return p, p.AwaitListening()
}

// startCollectd has it send plain UDP to a socket that only counts.
func startCollectd(ctx context.Context, g *harness.Group, program string, received *atomic.Int64) (*harness.Process, error) {
	sink, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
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
	if err := os.WriteFile(g.Path("collectd.conf"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	return g.Start("collectd", exec.Command(program, "-f", "-C", g.Path("collectd.conf")))
}
