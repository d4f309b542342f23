package outputs

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"

	"strobe/internal/testenv/servers"
	"strobe/internal/tomlconf"
	"strobe/metric"
	"strobe/outputs/clickhouse"
	"strobe/outputs/internal/remotewrite"
	"strobe/store"
)

// receiver counts the samples that it takes over HTTPS, and hangs until it is released.
type receiver struct {
	config   remotewrite.Config
	released chan struct{}
	samples  atomic.Int64
}

func newReceiver(t *testing.T, name string) *receiver {
	r := &receiver{released: make(chan struct{})}
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		packed, _ := io.ReadAll(request.Body)
		select {
		case <-r.released:
			body, _ := snappy.Decode(nil, packed)
			r.samples.Add(int64(strings.Count(string(body), "strobe_load_value")))
		case <-request.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	r.config = remotewrite.Config{Name: name, URL: server.URL, Sets: []string{"load"}}
	r.config.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(r.config.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return r
}

func TestEachOutputHasItsOwnPace(t *testing.T) {
	const rows = 6
	quick, slow, limited := newReceiver(t, "quick"), newReceiver(t, "slow"), newReceiver(t, "limited")
	limited.config.MaxBacklog = 1
	close(quick.released)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(down.Close)
	r := newOutputRoot(t, Sections{ClickHouse: &clickhouse.Config{Addresses: []string{down.URL}}, RemoteWrite: []remotewrite.Config{quick.config, slow.config, limited.config}})
	for i := range rows {
		r.send("n1", *tick(1, i))
		r.await("remote_write_quick")
	}
	eventually(t, "Parquet is written, and ClickHouse fails", func() bool {
		outputs := r.Stats().Outputs
		return outputs["archive"].Behind == 0 && outputs["clickhouse"].Err != nil
	})
	if stats := r.Stats(); quick.samples.Load() != rows || stats.Err != nil || stats.Outputs["remote_write_slow"].Behind != rows {
		t.Fatalf("%d samples, and %+v", quick.samples.Load(), stats)
	}
	// The limit is each output's claim: the others' keep these segments for all.
	close(slow.released)
	r.await("remote_write_slow")
	check(t, closeWriter(r.Writer))
	if slow.samples.Load() != rows {
		t.Fatalf("the slow output has %d samples, want %d", slow.samples.Load(), rows)
	}
	r.outputs.ClickHouse.MaxBacklog = 1
	r.open()
	r.send("n1", *tick(1, rows))
	eventually(t, "segments are skipped", func() bool { return r.Stats().Outputs["remote_write_limited"].Skipped >= rows })
	close(limited.released)
	r.send("n1", *tick(1, rows+1))
	for _, name := range []string{"quick", "slow", "limited"} {
		r.await("remote_write_" + name)
	}
	if got := [3]int64{quick.samples.Load(), slow.samples.Load(), limited.samples.Load()}; got[0] != rows+2 || got[1] != rows+2 || got[2] >= rows {
		t.Errorf("the outputs have %v samples, want %d once each, and fewer past the limit", got, rows+2)
	}
	if lines := viewLines(t, r.reader(), store.Query{Set: "load"}); len(lines) != rows+2 {
		t.Errorf("the store itself has %q", lines)
	}
}

func TestRemoteWriteToRealServers(t *testing.T) {
	targets := map[string]*servers.Server{"prometheus": servers.Prometheus(t, ""), "victoria": servers.VictoriaMetrics(t)}
	var outputs Sections
	for name, s := range targets {
		outputs.RemoteWrite = append(outputs.RemoteWrite, remotewrite.Config{Name: name, URL: s.URL + "/api/v1/write", Sets: []string{"load"}})
	}
	r, start := newOutputRoot(t, outputs), metric.TimeOf(time.Now().Add(-time.Minute)).Truncate(time.Second)
	reading := func(i int) metric.Table {
		table := tick(uint64(i), 0).Tables[0]
		table.Time, table.Interval = start.Add(time.Duration(i)*100*time.Millisecond), 100*time.Millisecond
		return table
	}
	send := func(from, to int, more ...metric.Table) {
		for i := from; i < to; i++ {
			more = append(more, reading(i))
		}
		r.send("n1", metric.Batch{Tables: more})
	}
	awaitAll := func() {
		for name := range targets {
			r.await("remote_write_" + name)
		}
	}
	send(0, 20)
	awaitAll()
	for _, s := range targets {
		s.Stop()
	}
	send(20, 40)
	for name := range targets {
		eventually(t, name+" fails", func() bool { return r.Stats().Outputs["remote_write_"+name].Err != nil })
	}
	check(t, closeWriter(r.Writer))
	r.open()
	for _, s := range targets {
		s.Start()
	}
	// Prometheus refuses each of the first two, and with it the whole request.
	ancient, revised, later := reading(0), reading(5), reading(6)
	ancient.Time = start.Add(-5 * time.Hour)
	ancient.Rows[0].Instance, revised.Rows[0].Instance, later.Rows[0].Instance = "old", "revised", "revised"
	send(0, 0, later)
	awaitAll()
	// After a restart, the root no longer knows how far each series had got.
	check(t, closeWriter(r.Writer))
	r.open()
	null := reading(60)
	null.Rows[0].Known[0] = false
	r.send("n2", metric.Batch{Tables: []metric.Table{reading(59), null}})
	send(40, 60, ancient, revised)
	awaitAll()
	for name, s := range targets {
		var got []servers.Series
		eventually(t, name+" shows every sample", func() bool {
			_, _ = s.Get("/internal/force_flush") // Prometheus needs none
			got = s.PromQL(`strobe_load_value{node="n1",name=""}[10m]`)
			return len(got) == 1 && len(got[0].Values) >= 60
		})
		for i, sample := range got[0].Values {
			if want := float64(reading(i).Time/1000) / 1000; sample[0] != want || sample[1] != fmt.Sprint(i) {
				t.Fatalf("%s: sample %d is %v, want time %f", name, i, sample, want)
			}
		}
		if ended := `strobe_load_value{node="n2"}`; len(s.PromQL(ended)) != 0 || len(s.PromQL(ended+"[10m]")) != 1 {
			t.Errorf("%s: the series that ended has %v", name, s.PromQL(ended+"[10m]"))
		}
	}
	if dropped := r.Stats().Outputs["remote_write_prometheus"].Dropped; dropped != 2 || r.log.Count("refused=") == 0 {
		t.Errorf("%d samples count as dropped, want 2 and a warning", dropped)
	}
}

func TestOutputSections(t *testing.T) {
	open := filepath.Join(t.TempDir(), "open")
	check(t, os.WriteFile(open, []byte("secret"), 0o600))
	check(t, os.Chmod(open, 0o644))
	const clickhouse, write = "[clickhouse]\naddresses = ['http://127.0.0.1:1']\n", "[[remote_write]]\nurl = 'http://127.0.0.1:1/w'\nsets = ['cpu']\n"
	for text, want := range map[string]string{
		"[clickhouse]":                                                     "needs each server's URL",
		"[clickhouse]\naddresses = ['ch1:8123']":                           "needs an http:// or https:// URL",
		"[clickhouse]\naddresses = ['http://a:secret@127.0.0.1']":          "must not hold credentials",
		"[clickhouse]\naddresses = ['http://127.0.0.1', 'http://[::1]:2']": "so cluster must give",
		clickhouse + "database = 'a`; DROP'":                               "must be made of letters",
		clickhouse + `cluster = "a'b"`:                                     "must be made of letters",
		clickhouse + "password = 'secret'":                                 "password",
		clickhouse + "user = 'u'\npassword_file = '" + open + "'":          "open to every user",
		clickhouse + "ca_file = '" + open + "'":                            "no PEM certificate",
		"[[remote_write]]\nurl = 'http://127.0.0.1:1/w'":                   "needs the sets",
		write + write:                     "must be set, and differ",
		write + "name = '../x'":           "must start with a to z",
		write + "interval = '2h'":         "up to 1h",
		write + "labels = { node = 'x' }": "of Strobe's own",
	} {
		var config Sections
		err := tomlconf.Parse("f.toml", []byte(text), &config)
		wantError(t, err, want, "f.toml:")
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("%v shows the password", err)
		}
	}
}
