package simcluster

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// job holds its nodes for the intervals in ticks: it is seen from ticks.first+1 to ticks.end.
type job struct {
	id, user, name string
	program        program
	nodes          []int
	ticks          stretch
	// slow is the node that holds the others up, or -1.
	slow int
	// level and rhythm make runs of one program differ.
	level  float64
	rhythm int
}

type planner struct {
	*Cluster
	random *rand.Rand
	nextID int
}

func (c *Cluster) schedule() {
	p := planner{Cluster: c, random: rand.New(rand.NewPCG(seed, 0)), nextID: 5000}
	c.agenda = make([][]*job, c.Nodes)
	share := func(from, to float64) (nodes []int) {
		for node := int(from * float64(c.Nodes)); node < int(to*float64(c.Nodes)); node++ {
			nodes = append(nodes, node)
		}
		return nodes
	}
	nodes, ticks := share(0.16, 0.16+max(0.128, 8/float64(c.Nodes))), c.during(0.22, 0.93)
	if c.OneJob {
		nodes, ticks = share(0, 1), c.during(0, 1)
	}
	straggling := p.place(Straggling, Owner, "wing-les", solver, nodes, ticks)
	straggling.slow, straggling.level, straggling.rhythm = nodes[len(nodes)*3/5], 1, max(8, (ticks.end-ticks.first)/7)
	c.Straggler = c.name(straggling.slow)
	if c.OneJob {
		return
	}
	p.place("4180", Owner, "wing-les", solver, nodes, c.during(0, 0.09))
	p.place("4195", Owner, "wing-les", solver, nodes, c.during(0.10, 0.21))
	p.place(Swamping, "user07", "assemble-reads", swamper, share(0.50, 0.58), c.swamp)
	p.place("4320", "user12", "notebook", idler, share(0.05, 0.08), c.during(0.4, 1))
	p.place("4330", "user04", "adaptive-mesh", leaker, share(0.42, 0.47), c.during(0.15, 0.8))
	p.place(Hostile, "user09", HostileName, dynamics, share(0.60, 0.65), c.during(0.7, 0.95))
	for tick := 0; tick < c.ticks; tick += max(1, c.ticks/150) {
		p.backfill(tick, false)
		p.backfill(tick, true)
	}
}

func (p *planner) place(id, user, name string, program program, nodes []int, ticks stretch) *job {
	j := &job{
		id: id, user: user, name: name, program: program, nodes: nodes, ticks: ticks, slow: -1,
		level: 0.8 + 0.2*p.random.Float64(), rhythm: max(8, int(float64(p.ticks)*(0.04+0.08*p.random.Float64()))),
	}
	for _, node := range nodes {
		p.agenda[node] = append(p.agenda[node], j)
		slices.SortFunc(p.agenda[node], func(a, b *job) int { return a.ticks.first - b.ticks.first })
	}
	return j
}

// freeUntil returns when the node is next taken, which is tick if it is now.
func (p *planner) freeUntil(node, tick int) int {
	if p.dark.has(node) && p.outage.has(tick) {
		return tick
	}
	for _, j := range p.agenda[node] {
		if j.ticks.end >= tick {
			return max(tick, j.ticks.first-1)
		}
	}
	return p.ticks
}

// backfill starts jobs on runs of neighbouring free nodes.
func (p *planner) backfill(tick int, gpus bool) {
	shortest := max(3, p.ticks/25)
	for node := 0; node < p.Nodes; node++ {
		wanted := max(1, min(p.Nodes, 4000)*(4<<p.random.IntN(6))/1000)
		ticks := stretch{tick, min(p.ticks, tick+shortest+int(float64(p.ticks)*0.6*p.random.Float64()))}
		var nodes []int
		for ; node < p.Nodes && len(nodes) < wanted && p.hasGPUs(node) == gpus && p.freeUntil(node, tick) >= min(p.ticks, tick+shortest); node++ {
			nodes, ticks.end = append(nodes, node), min(ticks.end, p.freeUntil(node, tick))
		}
		if len(nodes) == 0 {
			continue
		}
		// Schedulers hold nodes back for wider jobs.
		node--
		if tick > 0 && p.random.IntN(4) > 0 {
			continue
		}
		if tick < p.outage.first && slices.ContainsFunc(nodes, p.dark.has) {
			ticks.end = min(ticks.end, p.outage.first)
		}
		programs := []program{solver, dynamics, dynamics, chemistry, climate, climate, farm}
		program := programs[p.random.IntN(len(programs))]
		if gpus {
			program = training
		}
		p.nextID++
		name := fmt.Sprintf("%s-%d", program.name, 1+p.random.IntN(3))
		j := p.place(fmt.Sprint(p.nextID), fmt.Sprintf("user%02d", 2+p.random.IntN(24)), name, program, nodes, ticks)
		if len(nodes) >= 16 && p.random.IntN(12) == 0 {
			j.slow = nodes[p.random.IntN(len(nodes))]
		}
	}
}

// usage is what a node does during one interval. Traffic is in bytes per second,
// and the rest are shares of what it has.
type usage struct {
	cpu, memory, bandwidth, gpu float64
	fabric, read, write, opens  float64
	phase                       string
}

// moment is where a node is in a job.
type moment struct {
	// progress runs from 0 to 1 over the job, and cycle over each of its rounds.
	progress, cycle float64
	// place is the node's position in the job, from 0 to 1.
	place float64
}

type program struct {
	name string
	at   func(moment) usage
}

const megabyte, gigabyte = 1e6, 1e9

// checkpointing reads its input, and then computes and writes by turns.
func checkpointing(name string, steady usage) program {
	return program{name, func(m moment) usage {
		switch u := steady; {
		case m.progress < 0.03:
			return usage{cpu: 0.15, memory: u.memory * m.progress / 0.03, bandwidth: 0.05, read: 90 * megabyte, opens: 12, phase: "setup"}
		case m.cycle > 0.9:
			return usage{cpu: 0.3 * u.cpu, memory: u.memory * 1.08, bandwidth: 0.1, write: 220 * megabyte, opens: 5, phase: "checkpoint"}
		default:
			u.fabric *= 1 + 0.15*math.Sin(9*m.place)
			return u
		}
	}}
}

// constant does the same all the time.
func constant(name string, u usage) program { return program{name, func(moment) usage { return u }} }

var (
	solver   = checkpointing("flow", usage{cpu: 0.96, memory: 0.55, bandwidth: 0.75, fabric: 4 * gigabyte})
	climate  = checkpointing("climate", usage{cpu: 0.78, memory: 0.35, bandwidth: 0.6, fabric: 2 * gigabyte})
	training = checkpointing("train", usage{cpu: 0.35, memory: 0.6, bandwidth: 0.2, gpu: 0.95, fabric: 9 * gigabyte, read: 40 * megabyte})
	dynamics = constant("dynamics", usage{cpu: 0.99, memory: 0.08, bandwidth: 0.2, fabric: 0.8 * gigabyte, write: 2 * megabyte})
	swamper  = constant("assemble", usage{cpu: 0.25, memory: 0.4, bandwidth: 0.2, read: 600 * megabyte, write: 900 * megabyte, opens: 900})
	idler    = constant("python", usage{cpu: 0.004, memory: 0.03})
)

var chemistry = program{"orbitals", func(m moment) usage {
	wave := math.Sin(2 * math.Pi * m.cycle)
	return usage{cpu: 0.75 + 0.18*wave, memory: 0.7, bandwidth: 0.5 + 0.2*wave, fabric: (3 - 2*wave) * gigabyte}
}}

// farm runs tasks of unequal length, so its nodes run dry one by one.
var farm = program{"sweep", func(m moment) usage {
	if m.progress > 0.55+0.5*math.Abs(math.Sin(40*m.place)) {
		return usage{cpu: 0.004, memory: 0.02}
	}
	return usage{cpu: 0.98, memory: 0.2, bandwidth: 0.15, read: 5 * megabyte, opens: 40}
}}

var leaker = program{"refine", func(m moment) usage {
	return usage{cpu: 0.9, memory: 0.2 + 0.76*m.progress, bandwidth: 0.5, fabric: gigabyte}
}}
