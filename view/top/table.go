package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"strobe/internal/termtext"
	"strobe/internal/units"
)

const (
	unknown = "-"
	// widestText keeps one long name from pushing the figures off the screen.
	widestText = 20
)

// table has a cell for each heading in each line. The first cell names the line.
type table struct {
	headings []string
	lines    [][]cell
}

type cell struct {
	text    string
	numeric bool
	// number is NaN if it is unknown.
	number float64
}

func textCell(text *string) cell {
	if text == nil || *text == "" {
		return cell{text: unknown}
	}
	return cell{text: termtext.Escape(*text)}
}

func (f figure) cell(x float64) cell {
	c := cell{numeric: true, number: x}
	switch {
	case math.IsNaN(x):
		c.text = unknown
	case f == networkBytes || f == fileBytes:
		c.text = units.FormatAmount(math.Round(x), units.BytesPerSecond)
	case f == watts:
		c.text = units.FormatAmount(x, units.Watts)
	case f == ownBytes:
		c.text = units.FormatAmount(x, units.Bytes)
	case f == ownCPUs:
		c.text = fmt.Sprintf("%.1f", x)
	default:
		c.text = fmt.Sprintf("%.0f", x)
	}
	return c
}

func (f figure) heading() string {
	return [...]string{"CPU%", "MEM%", "GPU%", "NETWORK", "LUSTRE", "POWER", "CPUS", "MEMORY"}[f]
}

// addFigure adds a column. All but that of CPU use are left out if nothing in them is known.
func (t *table) addFigure(f figure, of func(line int) float64) {
	cells := make([]cell, len(t.lines))
	for i := range cells {
		cells[i] = f.cell(of(i))
	}
	if f == cpuPct || slices.ContainsFunc(cells, func(c cell) bool { return !math.IsNaN(c.number) }) {
		t.add(f.heading(), func(line int) cell { return cells[line] })
	}
}

func (t *table) add(heading string, of func(line int) cell) {
	t.headings = append(t.headings, heading)
	for i := range t.lines {
		t.lines[i] = append(t.lines[i], of(i))
	}
}

// nodeTable has the nodes of a job, or all if job is empty.
func (s *snapshot) nodeTable(job string) *table {
	nodes := slices.DeleteFunc(slices.Clone(s.nodes), func(n nodeLine) bool {
		return job != "" && !slices.ContainsFunc(n.jobs, func(id string) bool { return termtext.Escape(id) == job })
	})
	t := &table{lines: make([][]cell, len(nodes))}
	t.add("NODE", func(i int) cell { return textCell(&nodes[i].name) })
	for f := range ownCPUs {
		t.addFigure(f, func(i int) float64 { return nodes[i].figures[f] })
	}
	t.add("JOBS", func(i int) cell { return textCell(new(strings.Join(nodes[i].jobs, " "))) })
	return t
}

func (s *snapshot) jobTable() *table {
	t := &table{lines: make([][]cell, len(s.jobs))}
	t.add("JOB", func(i int) cell { return textCell(&s.jobs[i].ID) })
	t.add("USER", func(i int) cell { return textCell(s.jobs[i].User) })
	t.add("NODES", func(i int) cell {
		return cell{text: strconv.Itoa(len(s.jobs[i].Nodes)), numeric: true, number: float64(len(s.jobs[i].Nodes))}
	})
	t.add("TIME", func(i int) cell {
		seconds := int(s.jobs[i].elapsed.Seconds())
		return cell{text: fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), numeric: true, number: float64(seconds)}
	})
	for _, f := range []figure{ownCPUs, ownBytes, cpuPct, memoryPct, gpuPct, networkBytes, fileBytes, watts} {
		t.addFigure(f, func(i int) float64 { return s.jobs[i].figures[f] })
	}
	t.add("NAME", func(i int) cell { return textCell(s.jobs[i].Name) })
	return t
}

// order is by a heading: numbers from the greatest and texts from the first, unless it is reversed.
type order struct {
	heading  string
	reversed bool
}

// sort puts what is unknown last either way. It returns the column, which is the first if the heading is missing.
func (t *table) sort(by order) int {
	column := max(0, slices.Index(t.headings, by.heading))
	slices.SortFunc(t.lines, func(x, y []cell) int {
		a, b := x[column], y[column]
		result := cmp.Compare(b.number, a.number)
		if !a.numeric {
			result = compareNames(a.text, b.text)
		}
		if by.reversed && !math.IsNaN(a.number) && !math.IsNaN(b.number) {
			result = -result
		}
		return cmp.Or(result, compareNames(x[0].text, y[0].text))
	})
	return column
}

// compareNames puts n9 before n10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), strings.Compare(a, b))
}

// layout returns the headings and then each line, with cells of equal width. The last column is not cut.
func (t *table) layout() [][]string {
	rows := make([][]string, 1+len(t.lines))
	for column, heading := range t.headings {
		room, numeric := len(heading), false
		for _, line := range t.lines {
			room, numeric = max(room, columnsOf(line[column].text)), line[column].numeric
		}
		if column > 0 {
			room = min(room, widestText)
		}
		for i := range rows {
			text := heading
			if i > 0 {
				text = t.lines[i-1][column].text
			}
			if column < len(t.headings)-1 {
				text = pad(cut(text, room), room, numeric)
			}
			rows[i] = append(rows[i], text)
		}
	}
	return rows
}

func pad(text string, room int, alignRight bool) string {
	blanks := strings.Repeat(" ", max(0, room-columnsOf(text)))
	if alignRight {
		return blanks + text
	}
	return text + blanks
}

func columnsOfRune(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func columnsOf(text string) (n int) {
	for _, r := range text {
		n += columnsOfRune(r)
	}
	return n
}

// cut shortens text to some columns, and marks that it did.
func cut(text string, room int) string {
	if columnsOf(text) <= room {
		return text
	}
	for i, r := range text {
		room -= columnsOfRune(r)
		if room < 1 {
			return text[:i] + "+"
		}
	}
	return text
}
