package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"strobe/metric"
	"strobe/store"
)

// warmUp lets strobed connect and its buffers reach their size.
const warmUp = 3 * time.Second

// nodeResult has an entry in its slices for each round.
type nodeResult struct {
	cpu, baselineCPU       []float64
	offset, baselineOffset []float64
	bytesPerValue          float64
	peakMiB, privateMiB    float64
	storedPct              float64
}

// measureNode runs both programs at once, since the machine's noise changes by
// the second, and half a tick apart, since a shared tick would warm the caches.
func measureNode(bin string, rounds int, length time.Duration) (r nodeResult, err error) {
	c, err := startCluster(bin, withNode("/"))
	if err != nil {
		return r, err
	}
	defer c.remove()
	var wakeUps bytes.Buffer
	micros := interval.Microseconds()
	baseline := exec.Command(filepath.Join(bin, "baseline"), strconv.FormatInt(micros, 10), strconv.FormatInt(micros/2, 10))
	baseline.Stdout = &wakeUps
	if err := c.start(baseline); err != nil {
		return r, err
	}

	// Rounds begin a quarter tick after strobed's, when neither program runs.
	length = length.Truncate(time.Second)
	begin := metric.TimeOf(time.Now()).Add(warmUp).Truncate(interval).Add(interval / 4)
	ticks := float64(length / interval)
	var before, baselineBefore time.Duration
	for round := range rounds + 1 {
		time.Sleep(time.Until(begin.Add(time.Duration(round) * length).UTC()))
		used, err1 := cpuTime(c.daemon)
		baselineUsed, err2 := cpuTime(baseline)
		if err := errors.Join(err1, err2); err != nil {
			return r, err
		}
		if round > 0 {
			r.cpu = append(r.cpu, float64((used-before).Microseconds())/ticks)
			r.baselineCPU = append(r.baselineCPU, float64((baselineUsed-baselineBefore).Microseconds())/ticks)
		}
		before, baselineBefore = used, baselineUsed
	}
	if r.peakMiB, r.privateMiB, err = memory(c.daemon); err != nil {
		return r, err
	}
	if err := c.stop(); err != nil {
		return r, err
	}

	values, offsets, err := readStore(c.store())
	if err != nil {
		return r, err
	}
	baselineOffsets := map[metric.Time]float64{}
	for wakeUps.Len() > 0 {
		var tick, late int64
		if _, err := fmt.Fscanln(&wakeUps, &tick, &late); err != nil {
			return r, fmt.Errorf("the baseline's output: %w", err)
		}
		baselineOffsets[metric.Time(tick)] = float64(late)
	}
	for round := range rounds {
		from := begin.Add(time.Duration(round) * length)
		ours, theirs := within(offsets, from, from.Add(length)), within(baselineOffsets, from, from.Add(length))
		if len(ours) == 0 || len(theirs) == 0 {
			return r, fmt.Errorf("round %d has %d ticks of strobed and %d of the baseline", round+1, len(ours), len(theirs))
		}
		r.offset, r.baselineOffset = append(r.offset, median(ours)), append(r.baselineOffset, median(theirs))
		r.storedPct += 100 * float64(len(ours)) / ticks / float64(rounds)
	}
	r.bytesPerValue = float64(c.up.Load()+c.down.Load()) / float64(values)
	return r, nil
}

func within(byTick map[metric.Time]float64, from, to metric.Time) (values []float64) {
	for tick, value := range byTick {
		if tick >= from && tick < to {
			values = append(values, value)
		}
	}
	return values
}

// readStore counts the values that are not null, and returns for each tick the
// offset of the set that is read first.
func readStore(dir string) (values int, offsets map[metric.Time]float64, err error) {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return 0, nil, err
	}
	offsets = map[metric.Time]float64{}
	for _, set := range reader.Sets() {
		for series, err := range reader.Scan(context.Background(), store.Query{Set: set}) {
			if err != nil {
				return 0, nil, err
			}
			for i, tick := range series.Times {
				if set == "cpu" {
					offsets[tick] = float64(series.Offsets[i])
				}
				for _, column := range series.Columns {
					if column.Known[i] {
						values++
					}
				}
			}
		}
	}
	return values, offsets, nil
}
