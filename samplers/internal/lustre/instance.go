package lustre

import (
	"bytes"
	"math"

	"strobe/metric"
)

// instance is the devices behind one row. There are several if a file system
// is mounted more than once.
type instance struct {
	name    string
	devices []*device
	// totals are the counters as last reported.
	totals     []uint64
	gaugeFiles []*file
	// misses counts the readings since the last device went.
	misses uint
}

// device is one mount, connection or target.
type device struct {
	name string
	// stats is nil if the file is out of sight, and then hidden says why.
	stats  *file
	hidden error
	// gone is set if the device has been removed since the last scan.
	gone bool

	now metric.Vector
	// counted holds the readings that the instance's totals include.
	counted metric.Vector
	started []byte
}

func newDevice(name string, columns int) *device {
	d := &device{name: name}
	d.now.Reset(columns)
	d.counted.Reset(columns)
	return d
}

// take keeps what the parser has read.
func (d *device) take(p *statsParser) {
	d.now.CopyFrom(&p.values)
	if len(p.started) == 0 || bytes.Equal(p.started, d.started) {
		return
	}
	d.started = append(d.started[:0], p.started...)
	// The file was cleared, so any reading is a fall, however far it has regrown.
	for column := range d.counted.Bits {
		d.counted.Bits[column] = math.MaxUint64
	}
}

// advance brings one counter up to date with the devices' readings. It has no
// answer if one of them is unknown.
//
// A plain sum would jump when a mount is added and sag when one is removed, so
// the total grows only by what each device has grown. For a single device that
// is Lustre's own number.
func (in *instance) advance(column int) (total uint64, ok bool) {
	for _, d := range in.devices {
		if !d.gone {
			ok = d.now.Known[column]
			if !ok {
				break
			}
		}
	}
	if !ok {
		return 0, false
	}
	var sum, growth uint64
	var continues, fell bool
	for _, d := range in.devices {
		if d.gone {
			continue
		}
		now, before := d.now.Bits[column], d.counted.Bits[column]
		sum += now
		if d.counted.Known[column] {
			continues, fell = true, fell || now < before
			growth += now - before
		}
		d.counted.SetUint(column, now)
	}
	total = in.totals[column]
	switch {
	case continues && !fell:
		total += growth
	case sum <= total || total == 0:
		total = sum
	default:
		// Readers know a reset only by a fall.
		total = 0
	}
	in.totals[column] = total
	return total, true
}
