package document

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"

	"strobe/internal/units"

	"codeberg.org/go-pdf/fpdf"
)

// ramp returns the colour for a share from 0 to 1. It follows viridis, as the pages do.
func ramp(share float64) color.RGBA {
	stops := [...]colour{0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725}
	position := max(0, min(1, share)) * float64(len(stops)-1)
	i := min(int(position), len(stops)-2)
	from, to := stops[i].opaque(), stops[i+1].opaque()
	mix := func(a, b uint8) uint8 { return uint8(float64(a) + (float64(b)-float64(a))*(position-float64(i)) + 0.5) }
	return color.RGBA{mix(from.R, to.R), mix(from.G, to.G), mix(from.B, to.B), 0xff}
}

// heatmap draws the members' values, with the legend of its colours above the chart.
func (c *chart) heatmap(top float64) {
	p, grid := &c.panel.Picture, c.panel.Grid
	cells := len(p.Cells) / 4
	rows, low, high, gaps := cells/grid.Columns, 0.0, 0.0, false
	for i := range cells {
		if value := p.Cell(i); value.Known() {
			low, high = min(low, float64(value)), max(high, float64(value))
		} else {
			gaps = true
		}
	}
	if high <= low {
		high = low + 1
	}
	// Viewers blur a small image, so each cell gets a block of pixels.
	across, down := max(1, 900/grid.Columns), max(1, 256/rows)
	pixels := image.NewRGBA(image.Rect(0, 0, across*grid.Columns, down*rows))
	for y := range down * rows {
		for x := range across * grid.Columns {
			switch value := p.Cell(y/down*grid.Columns + x/across); {
			case value.Known():
				pixels.SetRGBA(x, y, ramp((float64(value)-low)/(high-low)))
			case (x+y)%12 < 2:
				pixels.SetRGBA(x, y, colour(0xbac0c9).opaque())
			default:
				pixels.SetRGBA(x, y, colour(0xeef0f3).opaque())
			}
		}
	}
	from, to := c.xOf(grid.Start(0)), c.xOf(grid.Start(grid.Columns))
	c.ClipRect(c.left, top, c.width, heatmapHeight, false)
	c.image(pixels, from, top, to-from, heatmapHeight*float64(rows*p.PerRow)/float64(len(p.Members)))
	c.ClipEnd()

	tiny := style{size: 5.5, colour: faint}
	each := heatmapHeight / float64(len(p.Members))
	for i := 0; i < len(p.Members); i += (len(p.Members) + 4) / 5 {
		c.write(c.truncate(p.Members[i], axisWidth-2, tiny), c.left-3, top+max(2.5, (float64(i)+0.5)*each), right, tiny)
	}
	c.colourLegend(low, high, gaps)
}

func (c *chart) colourLegend(low, high float64, gaps bool) {
	const width = 30
	bar := image.NewRGBA(image.Rect(0, 0, 64, 1))
	for x := range 64 {
		bar.SetRGBA(x, 0, ramp(float64(x)/63))
	}
	x, y, unit := c.left+4, c.top-7, c.panel.Quantity.Unit
	x = c.write(units.FormatAmount(low, unit), x, y, left, small()) + 3
	c.image(bar, x, y-2, width, 4)
	x = c.write(units.FormatAmount(high, unit), x+width+3, y, left, small()) + 6
	if gaps {
		c.write("hatched: no data", x, y, left, small())
	}
}

func (c *chart) image(pixels image.Image, x, y, width, height float64) {
	var file bytes.Buffer
	if err := png.Encode(&file, pixels); err != nil {
		c.SetError(err)
		return
	}
	name, options := fmt.Sprint(c.PageNo(), x, y), fpdf.ImageOptions{ImageType: "PNG", AllowNegativePosition: true}
	c.RegisterImageOptionsReader(name, options, &file)
	c.ImageOptions(name, x, y, width, height, false, options, 0, "")
}
