package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"strobe/bench/internal/harness"
	"strobe/metric"
)

// besideVictoria gives VictoriaMetrics the very values that a root has stored: for
// CPU time those of the part "producers", and for bytes those of the part "size".
func (b *bench) besideVictoria() {
	var ourRates, theirRates []float64
	for range b.repeats {
		c := harness.StartCluster(b.bin, b.dir)
		defer c.Remove()
		t := b.startTrial(c, c.Address, producerCount, producerShape)
		defer t.abandon()
		before := c.Root.CPU()
		time.Sleep(time.Until(t.play().Add(2 * b.length).UTC()))
		t.drain()
		ourRates = append(ourRates, float64(t.fleet.Values())/1e6/(t.finish()-before).Seconds())
		if b.victoriaMetrics != "" {
			rate, _ := b.intoVictoria(t, time.Second)
			theirRates = append(theirRates, rate/1e6)
		}
	}
	b.add(ratio("Root with Parquet and roll-ups, 100 producers, values a CPU-second", "million", ourRates, "VictoriaMetrics", theirRates, atLeast(1)))

	c := harness.StartCluster(b.bin, b.dir)
	defer c.Remove()
	t := b.storeAnHour(c)
	var theirBytes []float64
	if b.victoriaMetrics != "" {
		_, size := b.intoVictoria(t, time.Hour)
		theirBytes = append(theirBytes, size)
	}
	raw, rolled := t.bytesForEachValue()
	b.add(ratio("Parquet without roll-ups, for each value of an hour", "B", []float64{raw}, "VictoriaMetrics", theirBytes, below(1)))
	b.add(ratio("The same with roll-ups, of which the peer has none", "B", []float64{raw + rolled}, "VictoriaMetrics", theirBytes, goal{}))
}

// intoVictoria sends a finished trial's rows to a new VictoriaMetrics, so long a period of each series at a time.
// It returns the values for each CPU-second, and the bytes for each value.
//
// What is left open favours the peer. It gets its requests without TLS and without pause, so its caches stay warm. The
// first period, which makes all the series, does not count toward CPU time; nor does its exit. Its index does not count toward bytes.
func (b *bench) intoVictoria(t *trial, period time.Duration) (rate, size float64) {
	writes := remoteWritesOf(t, period)
	g := harness.NewGroup(b.dir)
	defer g.Remove()
	v := startVictoria(g, b.victoriaMetrics)
	var before time.Duration
	var counted float64
	for i, start := range slices.Sorted(maps.Keys(writes.periods)) {
		requests := writes.periods[start]
		for _, body := range requests.bodies {
			v.call("/api/v1/write", body)
		}
		if i == 0 && len(writes.periods) > 1 {
			v.call("/internal/force_flush", nil)
			before = v.CPU()
		} else {
			counted += float64(requests.values)
		}
	}
	v.flushAndMerge()
	used := v.CPU() - before

	count, sum := v.total("count_over_time", writes.last), v.total("sum_over_time", writes.last)
	// It keeps about twelve decimal digits of a value that is no integer.
	if count != float64(t.fleet.Values()) || math.Abs(sum/writes.sum-1) > 1e-9 {
		harness.Failf("the nodes sent %d values with the sum %g, and VictoriaMetrics has %.0f with the sum %g", t.fleet.Values(), writes.sum, count, sum)
	}
	g.Stop()
	return counted / used.Seconds(), bytesUnder(g.Path("victoria/data")) / count
}

type victoria struct {
	*harness.Process
	url, log string
}

// startVictoria changes only what lets a query see the newest samples.
func startVictoria(g *harness.Group, program string) victoria {
	address := g.FreeAddress()
	cmd := exec.Command(program, "-httpListenAddr="+address, "-storageDataPath="+g.Path("victoria"), "-search.latencyOffset=1ms")
	v := victoria{g.Start("victoria", cmd), "http://" + address, g.Path("victoria.log")}
	v.AwaitListening()
	return v
}

func (v victoria) call(path string, body []byte) []byte {
	response := harness.Must(http.Post(v.url+path, "application/x-protobuf", bytes.NewReader(body)))
	defer response.Body.Close()
	answer := harness.Must(io.ReadAll(response.Body))
	if response.StatusCode >= http.StatusMultipleChoices {
		harness.Check(v.Explain(fmt.Errorf("%s: %s: %s", path, response.Status, answer)))
	}
	return answer
}

// flushAndMerge learns of the merge's end from the log, since asking would cost the peer CPU time.
func (v victoria) flushAndMerge() {
	v.call("/internal/force_flush", nil)
	v.call("/internal/force_merge", nil)
	harness.Check(harness.Await(func() error {
		if !bytes.Contains(harness.Must(os.ReadFile(v.log)), []byte(`forced merge for partition_prefix="" has been successfully finished`)) {
			return v.Explain(errors.New("its forced merge does not end"))
		}
		return nil
	}))
}

// total sums a function of each series' samples, over the day that ends at last.
func (v victoria) total(function string, last metric.Time) float64 {
	query := url.Values{"query": {"sum(" + function + `({node!=""}[1d]))`}, "time": {last.String()}, "nocache": {"1"}}
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	harness.Check(json.Unmarshal(v.call("/api/v1/query?"+query.Encode(), nil), &answer))
	if len(answer.Data.Result) != 1 {
		harness.Failf("VictoriaMetrics has %d results for %s", len(answer.Data.Result), query["query"])
	}
	return harness.Must(strconv.ParseFloat(fmt.Sprint(answer.Data.Result[0].Value[1]), 64))
}

func bytesUnder(dir string) (size float64) {
	harness.Check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			size += float64(harness.Must(entry.Info()).Size())
		}
		return err
	}))
	return size
}
