package top

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/termtext"
	"strobe/internal/units"
	"strobe/view/tabular"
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
		c.text = units.FormatNumber(math.Round(x*10) / 10)
	default:
		c.text = units.FormatNumber(math.Round(x))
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
		elapsed := s.jobs[i].elapsed.Truncate(time.Second)
		return cell{text: units.FormatDuration(elapsed), numeric: true, number: elapsed.Seconds()}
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

// layout returns the headings and then each line, aligned. Only the first and last column may be of any width.
func (t *table) layout() []string {
	aligned := tabular.Table{Headings: t.headings}
	for _, line := range t.lines {
		row := make([]tabular.Cell, len(line))
		for column, c := range line {
			if column > 0 && column < len(line)-1 {
				c.text = termtext.Truncate(c.text, widestText)
			}
			row[column] = tabular.Cell{Text: c.text, Numeric: c.numeric}
		}
		aligned.Add(row...)
	}
	return aligned.Lines(tabular.Terminal{})
}
