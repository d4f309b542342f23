package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"strobe/query"
)

func renderPDF(page *query.JobPage) ([]byte, error) {
	s, err := newSheet()
	if err != nil {
		return nil, err
	}
	text := summarize(page)
	s.SetTitle(s.printable(text.Title), true)
	s.SetCreator("Strobe", true)
	s.SetFooterFunc(func() {
		small := style{size: 7, colour: faint}
		s.write(text.Footer, margin, pageHeight-margin+10, left, small)
		s.write(fmt.Sprint("Page ", s.PageNo()), pageWidth-margin, pageHeight-margin+10, right, small)
	})
	s.need(0)
	s.paragraph(strings.TrimSpace(text.Title+"  "+text.Name), 0, style{17, black, true})
	s.paragraph(strings.Join(text.Facts, " · "), 0, style{size: 8.5, colour: faint})
	s.y += 10
	for _, f := range text.Findings {
		s.finding(f)
	}
	s.tiles(text.Tiles)
	s.table(text.Scores)
	s.plots(page)
	for _, t := range text.Tables {
		s.table(t)
	}
	var out bytes.Buffer
	err = s.Output(&out)
	return out.Bytes(), err
}

// heading keeps room below itself, so that it does not end a page.
func (s *sheet) heading(title string, room float64) {
	s.y += 10
	s.need(room + 18)
	s.paragraph(title, 0, style{11.5, black, true})
	s.y += 2
}

func (s *sheet) finding(f finding) {
	const indent = 10
	tone := alarm
	if f.Clear {
		tone = good
	}
	if f.Advice != "" {
		f.Advice = "What to try: " + f.Advice
	}
	texts := []string{f.Title, f.Message, f.Advice, f.Where}
	styles := []style{{9.5, tone, true}, {size: 10, colour: black}, {size: 8.5, colour: black}, {size: 8, colour: faint}}
	var height float64
	for i, text := range texts {
		height += float64(len(s.wrap(text, bodyWidth-indent, styles[i]))) * styles[i].leading()
	}
	s.need(height)
	s.box(margin, s.y, 2.5, height, tone)
	for i, text := range texts {
		s.paragraph(text, indent, styles[i])
	}
	s.y += 9
}

func (s *sheet) tiles(tiles []tile) {
	const gap, height = 6, 38
	s.need(height)
	width := (bodyWidth+gap)/float64(len(tiles)) - gap
	for i, t := range tiles {
		x := margin + float64(i)*(width+gap)
		s.box(x, s.y, width, height, wash)
		s.write(t.Label, x+8, s.y+11, left, style{size: 7.5, colour: faint})
		s.write(t.Value, x+8, s.y+25, left, style{12.5, black, true})
	}
	s.y += height
}

func (s *sheet) table(t table) {
	const gap, padding = 10, 2
	body, head := style{size: 8, colour: black}, style{size: 7.5, colour: faint}
	widths := s.columnWidths(t, body, gap)
	row := func(cells []string, st style) {
		wrapped, lines := make([][]string, len(cells)), 1
		for i, cell := range cells {
			wrapped[i] = s.wrap(cell, widths[i], st)
			lines = max(lines, len(wrapped[i]))
		}
		height, x := float64(lines)*st.leading()+2*padding, margin
		s.need(height)
		for i := range cells {
			align := left
			if slices.Contains(t.numeric, i) {
				align = right
			}
			for n, line := range wrapped[i] {
				s.write(line, x+widths[i]*float64(align), s.y+padding+(float64(n)+0.5)*st.leading(), align, st)
			}
			x += widths[i] + gap
		}
		s.y += height
		s.box(margin, s.y, bodyWidth, 0.5, rule)
	}
	s.heading(t.Title, 16*float64(1+min(len(t.Rows), 4)))
	row(t.Headings, head)
	for _, cells := range t.Rows {
		row(cells, body)
	}
	s.y += 3
	for _, note := range t.Notes {
		s.paragraph(note, 0, style{size: 7, colour: faint})
	}
}

// columnWidths shares out spare room evenly, and takes what is lacking from the widest columns.
func (s *sheet) columnWidths(t table, st style, gap float64) []float64 {
	widths, spare := make([]float64, len(t.Headings)), bodyWidth+gap
	for i, heading := range t.Headings {
		widths[i] = s.measure(heading, st)
		for _, cells := range t.Rows {
			widths[i] = max(widths[i], min(bodyWidth, s.measure(cells[i], st)))
		}
		spare -= widths[i] + gap
	}
	for ; spare < 0; spare++ {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for i := range widths {
		widths[i] += spare / float64(len(widths))
	}
	return widths
}
