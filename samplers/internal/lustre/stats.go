package lustre

import (
	"bytes"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

// statsParser reads stats and md_stats files, whose lines are
//
//	NAME COUNT samples [UNIT] [MIN MAX SUM [SUM_OF_SQUARES]]
type statsParser struct {
	layout *layout
	// hasTimes is set once this Lustre has shown that it times operations.
	hasTimes bool

	// The rest is about the file being read.
	values metric.Vector
	listed []bool
	// started is the file's start_time, which changes when it is cleared.
	started   []byte
	hasLines  bool
	malformed bool
	// unreadable is set by a line that could have been any counter's.
	unreadable bool
}

func newStatsParser(l *layout) *statsParser {
	return &statsParser{layout: l, listed: make([]bool, len(l.metrics))}
}

// read gives a device the values in its file, through buf.
func (p *statsParser) read(d *device, buf []byte) error {
	clear(d.now.Known)
	if d.stats == nil {
		return d.hidden
	}
	p.values.Reset(len(p.listed))
	clear(p.listed)
	p.started = p.started[:0]
	p.hasLines, p.malformed, p.unreadable = false, false, false
	if err := d.stats.stream(buf, p.consume); err != nil {
		return err
	}
	// Lustre prints no line for a counter that has no samples.
	complete := p.hasLines && !p.unreadable
	for column, listed := range p.listed {
		if complete && !listed {
			p.values.SetUint(column, 0)
		}
	}
	d.take(p)
	if !complete || p.malformed {
		return d.stats.Fail(source.ErrMalformed)
	}
	return nil
}

func (p *statsParser) consume(lines []byte) (more bool) {
	for line := range bytes.Lines(lines) {
		if name, rest := source.NextField(line); len(name) > 0 {
			p.hasLines = true
			p.parseLine(name, rest)
		}
	}
	return true
}

func (p *statsParser) parseLine(name, rest []byte) {
	count, rest := source.NextField(rest)
	word, rest := source.NextField(rest)
	unit, rest := source.NextField(rest)
	isCounter := string(word) == "samples"
	stat, wanted := p.layout.byName[string(name)]
	switch {
	case wanted:
	case string(name) == "start_time":
		p.started = append(p.started[:0], count...)
		return
	default:
		p.unreadable = p.unreadable || !isCounter && !bytes.HasSuffix(name, []byte("_time"))
		return
	}
	// Old object servers list some names twice: requests, then internal calls.
	if !p.claim(stat) {
		return
	}
	if !isCounter {
		p.malformed = true
		return
	}
	if stat.samples != noColumn {
		p.set(stat.samples, count)
	}
	if stat.sum == noColumn {
		return
	}
	if p.layout.isTime(stat.sum) {
		if !bytes.HasPrefix(unit, []byte("[usec")) {
			return
		}
		p.hasTimes = true
	}
	_, rest = source.NextField(rest)
	_, rest = source.NextField(rest)
	sum, _ := source.NextField(rest)
	p.set(stat.sum, sum)
}

// claim marks a statistic's columns as listed, unless they already are.
func (p *statsParser) claim(stat statistic) (first bool) {
	for _, column := range [...]int{stat.samples, stat.sum} {
		if column != noColumn {
			first, p.listed[column] = !p.listed[column], true
		}
	}
	return first
}

func (p *statsParser) set(column int, field []byte) {
	if value, ok := source.ParseUint(field); ok {
		p.values.SetUint(column, value)
	} else {
		p.malformed = true
	}
}
