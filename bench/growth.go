package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"strobe/bench/internal/growth"
	"strobe/bench/internal/harness"
	"strobe/metric"
)

// growthBounds has how much more an answer may cost, by how much larger its question is. They allow for sorting, and for noise.
var growthBounds = map[float64]goal{10: atMost(12), 1: atMost(2)}

// growthCase is a question on the usual site and on a larger one.
type growthCase struct {
	what          string
	factor        float64
	usual, larger growth.Cost
}

func (c growthCase) cpu() float64    { return c.larger.Milliseconds / c.usual.Milliseconds }
func (c growthCase) memory() float64 { return c.larger.MiB / c.usual.MiB }

func (c growthCase) isMet() bool { return max(c.cpu(), c.memory()) <= growthBounds[c.factor].bound }

func (c growthCase) row() row {
	r := row{what: c.what, result: fmt.Sprintf("CPU %.0f to %.0f ms, %.1f ×; memory %.0f to %.0f MiB, %.1f ×",
		c.usual.Milliseconds, c.larger.Milliseconds, c.cpu(), c.usual.MiB, c.larger.MiB, c.memory())}
	r.goal, r.verdict = growthBounds[c.factor].judge(max(c.cpu(), c.memory()), "×")
	return r
}

// growth asks each question on a usual site, on a wide one with ten times the nodes, jobs and users, and on a long one with ten
// times the history. Every case goes to standard error. The table gets the counts, the worst cases and those that miss their goal.
func (b *bench) growth() {
	// With fewer nodes, the usual site has fewer jobs than a list counts, and so gets a smaller question.
	const fewestNodes = 50
	programs := growth.Programs{Bin: b.bin, Rusage: b.compile("rusage")}
	nodes, end := max(fewestNodes, b.nodes/200), metric.TimeOf(time.Now()).Truncate(time.Hour)
	usual := growth.NewSite(programs, b.dir, nodes, 1, end)
	defer usual.Close()
	wide := growth.NewSite(programs, b.dir, 10*nodes, 1, end)
	defer wide.Close()
	long := growth.NewSite(programs, b.dir, nodes, 10, end)
	defer long.Close()

	var cases []growthCase
	var failures []error
	for _, q := range growth.Questions {
		if !strings.Contains(q.Text, b.question) {
			continue
		}
		failures = append(failures, harness.Try(func() {
			cost := b.growthCost(usual, q)
			add := func(site *growth.Site, name string, factor float64) {
				c := growthCase{fmt.Sprintf("`%s`, %s site", q.Text, name), factor, cost, b.growthCost(site, q)}
				fmt.Fprintln(os.Stderr, strings.Join(c.row().fields(), " | "))
				cases = append(cases, c)
			}
			add(wide, "wide", q.Wide)
			if q.Long > 0 {
				add(long, "long", q.Long)
			}
		}))
	}
	b.sumUpGrowth("Ten times the question", slices.DeleteFunc(slices.Clone(cases), func(c growthCase) bool { return c.factor == 1 }))
	b.sumUpGrowth("The same question, ten times the store", slices.DeleteFunc(cases, func(c growthCase) bool { return c.factor != 1 }))
	harness.Check(errors.Join(failures...))
}

// growthCost returns the medians of the repeats. An answer that takes over 300 ms is not repeated, since it varies little.
func (b *bench) growthCost(site *growth.Site, q growth.Question) growth.Cost {
	var cpu, memory []float64
	for len(cpu) == 0 || len(cpu) < b.repeats && cpu[0] <= 300 {
		cost := site.Ask(q)
		cpu, memory = append(cpu, cost.Milliseconds), append(memory, cost.MiB)
	}
	return growth.Cost{Milliseconds: harness.Median(cpu), MiB: harness.Median(memory)}
}

func (b *bench) sumUpGrowth(what string, cases []growthCase) {
	if len(cases) == 0 {
		return
	}
	missed := slices.DeleteFunc(slices.Clone(cases), growthCase.isMet)
	count := row{what: what, result: fmt.Sprintf("%d of %d within the goal", len(cases)-len(missed), len(cases)), verdict: harness.Verdict(len(missed) == 0)}
	count.goal, _ = growthBounds[cases[0].factor].judge(0, "×")
	b.add(count)
	worstCPU := slices.MaxFunc(cases, func(a, b growthCase) int { return cmp.Compare(a.cpu(), b.cpu()) })
	worstMemory := slices.MaxFunc(cases, func(a, b growthCase) int { return cmp.Compare(a.memory(), b.memory()) })
	for _, c := range cases {
		if c == worstCPU || c == worstMemory || !c.isMet() {
			b.add(c.row())
		}
	}
}
