package main

import (
	"fmt"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/metric"
)

const (
	producerCount    = 100
	producerInterval = 100 * time.Millisecond
)

var producerShape = load.Shape{Interval: producerInterval, Sets: load.BasicSets}

// producers compares a root for each format with ldmsd's aggregator, all at once.
func (b *bench) producers() {
	b.recorded() // now, so that ldmsd's daemons are not in the recording
	var peer *ldms
	if b.ldmsd != "" {
		peer = b.startLDMS(producerCount, producerInterval, 0, producerInterval/2)
		defer peer.Remove()
		time.Sleep(warmUp)
	}
	var parquet, csv, theirs, theyStored []float64
	var measured []periods
	var peerCores []float64
	for range b.repeats {
		period := periods{length: (2 * b.length).Truncate(time.Second), count: 1}
		rates := b.producersOnce(period.length, func(begin metric.Time) {
			period.begin = begin
			if peer != nil {
				peerCores, measured = append(peerCores, period.cores(peer.aggregator)[0][0]), append(measured, period)
			}
		})
		parquet, csv = append(parquet, rates[0]), append(csv, rates[1])
	}
	if peer != nil {
		rows := peer.stored()
		for i, period := range measured {
			var values, bytes, readings float64
			for _, row := range rows {
				if _, ok := period.at(row.time); ok {
					values, bytes, readings = values+float64(row.values), bytes+float64(row.bytes), readings+1
				}
			}
			theyStored = append(theyStored, 100*readings/float64(producerCount*len(ldmsPlugins))/float64(period.length/producerInterval))
			theirs, b.ldmsBytes = append(theirs, values/1e6/period.length.Seconds()/peerCores[i]), append(b.ldmsBytes, bytes/values)
		}
	}
	b.add(ratio("Root with Parquet, 100 producers, values a CPU-second", "million", parquet, "ldmsd", theirs, atLeast(5)))
	b.add(ratio("Root with CSV, the same", "million", csv, "ldmsd", theirs, atLeast(1)))
	b.add(row{what: "Ticks stored, the same", result: "all, by checksum"}.beside("ldmsd", "%", theyStored))
}

// producersOnce returns the millions of values for each CPU-second, with Parquet
// and with CSV. The CPU counts from the first tick until nothing is left to compact.
func (b *bench) producersOnce(length time.Duration, meanwhile func(begin metric.Time)) (rates []float64) {
	var trials []*trial
	var before []time.Duration
	for _, format := range []string{"parquet", "csv"} {
		c := harness.StartCluster(b.bin, b.dir, fmt.Sprintf("store.formats = [%q]", format))
		defer c.Remove()
		t := b.startTrial(c, c.Address, producerCount, producerShape)
		defer t.abandon()
		trials = append(trials, t)
	}
	var begin metric.Time
	for _, t := range trials {
		before, begin = append(before, t.Root.CPU()), t.play()
	}
	meanwhile(begin)
	time.Sleep(time.Until(begin.Add(length).UTC()))
	trials[0].drain()
	trials[1].drain()
	trials[1].Stop()
	for i, t := range trials {
		used := t.finish()
		rates = append(rates, float64(t.fleet.Values())/1e6/(used-before[i]).Seconds())
	}
	trials[1].checkCSV()
	return rates
}

// storeAnHour stores and compacts an hour of a few nodes, since a short series compresses worse than any store's.
func (b *bench) storeAnHour(c *harness.Cluster) *trial {
	const nodes = 20
	t := b.startTrial(c, c.Address, nodes, usualNode)
	defer t.abandon()
	yesterday := metric.TimeOf(time.Now()).Truncate(24 * time.Hour).Add(-12 * time.Hour)
	harness.Check(t.fleet.Backfill(yesterday, time.Hour))
	t.drain()
	t.finish()
	return t
}

func (t *trial) bytesForEachValue() (parquet, rollups float64) {
	values := float64(t.fleet.Values())
	return t.BytesIn("parquet") / values, t.BytesIn("rollups") / values
}

func (b *bench) parquetSize() {
	var raw, rolled []float64
	for range b.repeats {
		c := harness.StartCluster(b.bin, b.dir)
		defer c.Remove()
		parquet, rollups := b.storeAnHour(c).bytesForEachValue()
		raw, rolled = append(raw, parquet), append(rolled, rollups)
	}
	b.add(figure("Parquet after compaction, for each value", "B", raw, atMost(1)).beside("ldmsd's CSV", "B", b.ldmsBytes))
	b.add(figure("Roll-ups, for each raw value", "B", rolled, goal{}))
}
