package main

import (
	"errors"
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

// producers compares a root for each format with ldmsd's aggregator, all at once.
func (b *bench) producers() error {
	if _, err := b.recorded(); err != nil {
		return err
	}
	var peer *ldms
	if b.ldmsd != "" {
		var err error
		if peer, err = b.startLDMS(producerCount, producerInterval, 0, producerInterval/2); err != nil {
			return err
		}
		defer peer.Remove()
		time.Sleep(warmUp)
	}
	var parquet, csv, theirs, theyStored []float64
	var measured []periods
	var peerCores []float64
	for range b.repeats {
		period := periods{length: (2 * b.length).Truncate(time.Second), count: 1}
		rates, err := b.producersOnce(period.length, func(begin metric.Time) {
			period.begin = begin
			if peer != nil {
				peerCores, measured = append(peerCores, period.cores(peer.aggregator)[0][0]), append(measured, period)
			}
		})
		if err != nil {
			return err
		}
		parquet, csv = append(parquet, rates[0]), append(csv, rates[1])
	}
	if peer != nil {
		rows, err := peer.stored()
		if err != nil {
			return err
		}
		for i, period := range measured {
			var values, bytes, readings float64
			for _, row := range rows {
				if _, ok := period.at(row.time); ok {
					values, bytes, readings = values+float64(row.values), bytes+float64(row.bytes), readings+1
				}
			}
			theyStored = append(theyStored, 100*readings/float64(producerCount*len(ldmsPlugins()))/float64(period.length/producerInterval))
			theirs, b.ldmsBytes = append(theirs, values/1e6/period.length.Seconds()/peerCores[i]), append(b.ldmsBytes, bytes/values)
		}
	}
	b.add(ratio("Root with Parquet, 100 producers, values a CPU-second", "million", parquet, "ldmsd", theirs, atLeast(2)))
	b.add(ratio("Root with CSV, the same", "million", csv, "ldmsd", theirs, atLeast(1)))
	b.add(row{what: "Ticks stored, the same", result: "all, by checksum"}.beside("ldmsd", "%", theyStored))
	return nil
}

// producersOnce returns the millions of values for each CPU-second, with Parquet
// and with CSV. The CPU counts from the first tick until nothing is left to compact.
func (b *bench) producersOnce(length time.Duration, meanwhile func(begin metric.Time)) (rates []float64, err error) {
	var trials []*trial
	var before []time.Duration
	for _, format := range []string{"parquet", "csv"} {
		c, err := harness.StartCluster(b.bin, b.dir, fmt.Sprintf("store.formats = [%q]", format))
		if err != nil {
			return nil, err
		}
		defer c.Remove()
		t, err := b.startTrial(c, c.Address, producerCount, load.Shape{Interval: producerInterval, Sets: load.BasicSets()})
		if err != nil {
			return nil, err
		}
		defer t.abandon()
		trials = append(trials, t)
	}
	var begin metric.Time
	for _, t := range trials {
		before, begin = append(before, t.Root.CPU()), t.play()
	}
	meanwhile(begin)
	time.Sleep(time.Until(begin.Add(length).UTC()))
	if err := errors.Join(trials[0].drain(), trials[1].drain(), trials[1].Stop()); err != nil {
		return nil, err
	}
	for i, t := range trials {
		used, err := t.finish()
		if err != nil {
			return nil, err
		}
		rates = append(rates, float64(t.fleet.Values())/1e6/(used-before[i]).Seconds())
	}
	return rates, trials[1].checkCSV()
}

// parquetSize stores an hour of a few nodes, since a short series compresses worse than any store's.
func (b *bench) parquetSize() error {
	const nodes = 20
	var raw, rolled []float64
	for range b.repeats {
		c, err := harness.StartCluster(b.bin, b.dir)
		if err != nil {
			return err
		}
		defer c.Remove()
		t, err := b.startTrial(c, c.Address, nodes, usualNode())
		if err != nil {
			return err
		}
		defer t.abandon()
		yesterday := metric.TimeOf(time.Now()).Truncate(24 * time.Hour).Add(-12 * time.Hour)
		if err := errors.Join(t.fleet.Backfill(yesterday, time.Hour), t.drain()); err != nil {
			return err
		}
		_, err = t.finish()
		parquet, parquetErr := c.BytesIn("parquet")
		rollUps, rollUpErr := c.BytesIn("rollups")
		if err = errors.Join(err, parquetErr, rollUpErr); err != nil {
			return err
		}
		values := float64(t.fleet.Values())
		raw, rolled = append(raw, parquet/values), append(rolled, rollUps/values)
	}
	b.add(figure("Parquet after compaction, for each value", "B", raw, atMost(1)).beside("ldmsd's CSV", "B", b.ldmsBytes))
	b.add(figure("Roll-ups, for each raw value", "B", rolled, goal{}))
	return nil
}
