package plots

import (
	"encoding/binary"
	"math"
	"slices"

	"strobe/query"
)

// cell is where the lines of a row cross a column.
type cell struct {
	lines [][]query.Number
	Stretch
	column int
}

// newPicture shrinks lines to a height. choose returns the line that a cell shows.
func newPicture(members []string, lines [][]query.Number, height int, choose func(cell) int) query.Picture {
	p := query.Picture{Members: members, PerRow: max(1, (len(lines)+height-1)/height), Cells: []byte{}, Shown: []byte{}}
	if len(lines) > 0 {
		cells := (len(lines) + p.PerRow - 1) / p.PerRow * len(lines[0])
		p.Cells = slices.Grow(p.Cells, 4*cells)
		if p.PerRow > 1 {
			p.Shown = slices.Grow(p.Shown, 2*cells)
		}
	}
	for first := 0; first < len(lines); first += p.PerRow {
		for column := range lines[first] {
			shown := first
			if p.PerRow > 1 {
				shown = choose(cell{lines, Stretch{first, min(first+p.PerRow, len(lines))}, column})
				p.Shown = binary.LittleEndian.AppendUint16(p.Shown, uint16(shown-first))
			}
			p.Cells = binary.LittleEndian.AppendUint32(p.Cells, math.Float32bits(float32(lines[shown][column])))
		}
	}
	return p
}

func (c cell) value(line int) query.Number { return c.lines[line][c.column] }

// extremes returns the lines with the lowest and the highest value.
func (c cell) extremes() (lowest, highest int) {
	lowest, highest = c.First, c.First
	low, high := query.Number(math.Inf(1)), query.Number(math.Inf(-1))
	for line := c.First; line < c.End; line++ {
		value := c.value(line)
		if value < low {
			lowest, low = line, value
		}
		if value > high {
			highest, high = line, value
		}
	}
	return lowest, highest
}

func (c cell) lowest() int {
	line, _ := c.extremes()
	return line
}

func (c cell) highest() int {
	_, line := c.extremes()
	return line
}

func (c cell) furthestFrom(level query.Number) int {
	lowest, highest := c.extremes()
	if level-c.value(lowest) > c.value(highest)-level {
		return lowest
	}
	return highest
}

// spikeOrStraggler is highest, unless that is no spike, as most nodes around it
// are about as high, and another of the cell's nodes is well below them.
func (c cell) spikeOrStraggler() int {
	const wellBelow, aboutAsHigh, neighbours = 0.75, 0.9, 2
	lowest, highest := c.extremes()
	high := c.value(highest)
	if high <= 0 || !high.Known() || c.value(lowest) >= wellBelow*high {
		return highest
	}
	first, end, alike := max(0, c.First-neighbours), min(len(c.lines), c.End+neighbours), 0
	for line := first; line < end; line++ {
		if c.value(line) >= aboutAsHigh*high {
			alike++
		}
	}
	if 2*alike > end-first {
		return lowest
	}
	return highest
}
