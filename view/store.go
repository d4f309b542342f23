package view

import (
	"time"

	"strobe/internal/units"
	"strobe/metric"
	"strobe/store"
	"strobe/view/tabular"
)

// StoreSizes prints the room that each part of a store takes. A table ends in their total.
func (p Printer) StoreSizes(parts []store.Usage) error {
	out := p.Table("part", "set", "first_day", "last_day", "files", p.heading("size", "bytes"))
	var total store.Usage
	for _, part := range parts {
		var first, last string
		if part.Set != "" {
			first, last = part.FirstDay.UTC().Format(time.DateOnly), part.LastDay.UTC().Format(time.DateOnly)
		}
		out.Add(append(tabular.Texts(part.Part, part.Set, first, last), tabular.Count(part.Files), sizeCell(part.Bytes))...)
		total.Files += part.Files
		total.Bytes += part.Bytes
	}
	if p.Format == tabular.Aligned {
		out.Add(append(tabular.Texts("total", "", "", ""), tabular.Count(total.Files), sizeCell(total.Bytes))...)
	}
	return out.Flush()
}

func sizeCell(bytes int64) tabular.Cell {
	return tabular.Cell{Text: units.Size(bytes).String(), Value: metric.IntValue(bytes), Numeric: true}
}
