package simcluster

import "math"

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
