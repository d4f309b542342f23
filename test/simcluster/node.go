package simcluster

import (
	"fmt"
	"math"
	"math/rand/v2"

	"strobe/internal/testenv/rowtext"
	"strobe/metric"
	"strobe/metric/appset"
)

const (
	cpus        = 128
	memoryBytes = 256 << 30
)

var (
	cpuSet       = rowtext.Schema("cpu", "+user_ms", "+nice_ms", "+system_ms", "+irq_ms", "+softirq_ms", "+idle_ms", "online_cpus")
	memorySet    = rowtext.Schema("meminfo", "mem_total_bytes", "mem_available_bytes")
	bandwidthSet = rowtext.Schema("memory_bandwidth", "+total_bytes")
	fabricSet    = rowtext.Schema("infiniband", "+rx_bytes", "+tx_bytes", "link_rate_bytes_per_second")
	lustreSet    = rowtext.Schema("lustre_client", "+read_bytes", "+write_bytes", "+open_ops")
	raplSet      = rowtext.Schema("rapl", "+energy_uj", "rated_power_uw")
	gpuSet       = rowtext.Schema("nvidia_gpu", "utilization_pct", "memory_used_bytes", "memory_total_bytes")
	hostSet      = rowtext.Schema("host", "$cpu_model", "online_cpus", "mem_total_bytes", "$kernel")
	locationSet  = rowtext.Schema("location", "$rack", "$switch")
	eventsSet    = rowtext.Schema("events", "$message")
)

// node turns its agenda into rows.
type node struct {
	*Cluster
	index  int
	name   string
	random *rand.Rand
	jobs   []*job
	// totals has the counters, in the order in which a tick comes to them.
	totals []float64
	next   int
	timers map[string]float64
	table  metric.Table
}

func newNode(c *Cluster, index int) *node {
	return &node{
		Cluster: c, index: index, name: c.name(index), random: rand.New(rand.NewPCG(seed, uint64(index)+1)),
		jobs: c.agenda[index], timers: map[string]float64{},
	}
}

func (n *node) noisy(value, spread float64) float64 {
	return value * (1 + spread*(2*n.random.Float64()-1))
}

// usage returns what the node did in the interval before a tick, and for which job.
func (n *node) usage(tick int) (usage, *job) {
	if len(n.jobs) == 0 || !n.jobs[0].ticks.has(tick-1) {
		return usage{cpu: 0.001}, nil
	}
	j := n.jobs[0]
	elapsed := tick - 1 - j.ticks.first
	m := moment{
		progress: float64(elapsed) / float64(j.ticks.end-j.ticks.first), cycle: float64(elapsed%j.rhythm+1) / float64(j.rhythm),
		place: float64(n.index-j.nodes[0]) / float64(len(j.nodes)),
	}
	u := j.program.at(m)
	pace := j.level
	if j.slow == n.index && m.progress > 0.2 {
		pace *= 0.5
	}
	// While the file system is swamped, those who use it wait for it.
	if n.swamp.has(tick-1) && j.id != Swamping && j.program.name != "dynamics" {
		into := float64(tick-n.swamp.first) / float64(n.swamp.end-n.swamp.first)
		pace *= 0.55 + 0.08*math.Sin(11*into) + 0.06*math.Sin(29*into) + 0.04*math.Sin(71*into)
		u.read, u.write = u.read/4, u.write/4
	}
	u.cpu, u.gpu, u.bandwidth, u.fabric = u.cpu*pace, u.gpu*pace, u.bandwidth*pace, u.fabric*pace
	return u, j
}

func (n *node) sample(b *metric.Batch, tick int) {
	if n.dark.has(n.index) && n.outage.has(tick-1) {
		clear(n.totals)
		return
	}
	if tick == 0 {
		n.describe(b)
	}
	u, j := n.usage(tick)
	n.measure(b, tick, u)
	if j != nil && j.id == Straggling && !n.OnlyCPU {
		n.publish(b, tick, u, j)
	}
	for len(n.jobs) > 0 && n.jobs[0].ticks.end == tick {
		b.Spans, n.jobs = append(b.Spans, n.spans(n.jobs[0])...), n.jobs[1:]
	}
}

func (n *node) spans(j *job) []metric.Span {
	span := metric.Span{
		Job: j.id, Node: n.name, From: n.time(j.ticks.first), To: n.time(j.ticks.end), Open: j.ticks.end == n.ticks && !n.OneJob,
		User: j.user, Account: "project" + j.user[len(j.user)-1:], Partition: "compute", Name: j.name, Application: j.program.name,
		CPUs: cpus, MemoryBytes: memoryBytes,
	}
	if n.hasGPUs(n.index) {
		span.Partition, span.GPUs = "gpu", 4
	}
	if j.id != Straggling {
		return []metric.Span{span}
	}
	mesh, solve := span, span
	mesh.Step, mesh.Name, mesh.To = "0", "partition-mesh", n.time(j.ticks.first+(j.ticks.end-j.ticks.first)*3/100+1)
	solve.Step, solve.Name, solve.From = "1", "solve", mesh.To
	return []metric.Span{span, mesh, solve}
}

func (n *node) begin(schema *metric.Schema, tick int) {
	n.table.Reset(schema)
	n.table.Time, n.table.Interval = n.time(tick), n.Interval
}

// count advances the next counter by a rate.
func (n *node) count(perSecond float64) float64 {
	n.next++
	if n.next > len(n.totals) {
		n.totals = append(n.totals, 0)
	}
	n.totals[n.next-1] += perSecond * n.Interval.Seconds()
	return n.totals[n.next-1]
}

func (n *node) measure(b *metric.Batch, tick int, u usage) {
	add := func(schema *metric.Schema, instance string, values ...float64) {
		n.begin(schema, tick)
		row := n.table.Add(instance)
		for i, value := range values {
			row.SetUint(i, uint64(value))
		}
		b.AddTable(&n.table)
	}
	n.next = 0
	busy := min(1, n.noisy(u.cpu, 0.025)) * cpus * 1000
	add(cpuSet, "all", n.count(0.96*busy), n.count(0), n.count(0.035*busy), n.count(0.001*busy), n.count(0.004*busy), n.count(cpus*1000-busy), cpus)
	if n.OnlyCPU {
		return
	}
	share := 0.97 + 0.03*math.Sin(float64(n.index)*1.7)
	add(memorySet, "", memoryBytes, memoryBytes*(0.98-0.97*min(1, n.noisy(u.memory*share, 0.002))))
	add(bandwidthSet, "socket0", n.count(n.noisy(u.bandwidth*400*gigabyte, 0.04)))
	add(fabricSet, "mlx5_0/1", n.count(n.noisy(u.fabric+u.read, 0.1)), n.count(n.noisy(u.fabric+u.write, 0.1)), 25*gigabyte)
	add(lustreSet, "scratch", n.count(n.noisy(u.read, 0.3)), n.count(n.noisy(u.write, 0.3)), n.count(n.noisy(u.opens, 0.3)))
	add(raplSet, "all", n.count(n.noisy(140+360*u.cpu*share+90*u.bandwidth, 0.01)*1e6), 620e6)
	if n.hasGPUs(n.index) {
		for gpu := range 4 {
			add(gpuSet, fmt.Sprintf("0000:%d7:00.0", gpu), min(100, n.noisy(100*u.gpu, 0.05)), math.Ceil(u.gpu)*(68<<30), 80<<30)
		}
	}
}

func (n *node) describe(b *metric.Batch) {
	add := func(schema *metric.Schema, values ...metric.Value) {
		n.begin(schema, 0)
		row := n.table.Add("")
		for i, value := range values {
			row.Set(i, value)
		}
		b.AddTable(&n.table)
	}
	add(hostSet, metric.TextValue("Simulated 64-core processor"), metric.UintValue(cpus), metric.UintValue(memoryBytes), metric.TextValue("6.1.0"))
	add(locationSet, metric.TextValue(n.rack(n.index)), metric.TextValue(fmt.Sprintf("leaf%02d", n.index/(2*n.rackSize)+1)))
}

// publish adds what one rank on the node says of itself, and what a policy says of the node.
func (n *node) publish(b *metric.Batch, tick int, u usage, j *job) {
	n.begin(appset.Schema, tick)
	add := func(name, tag, value string) *metric.Row {
		tags := map[string]string{appset.RankTag: fmt.Sprint(n.index - j.nodes[0])}
		if tag != "" {
			tags[tag] = value
		}
		row := n.table.Add(appset.Instance(name, tags))
		row.Job = j.id
		return row
	}
	timer := func(row *metric.Row, share float64) {
		n.timers[row.Instance] += share * float64(n.Interval)
		row.SetUint(appset.Duration, uint64(n.timers[row.Instance]))
	}
	for _, phase := range []string{"setup", "checkpoint"} {
		row, within := add(appset.Phase, appset.PhaseTag, phase), 0.0
		if u.phase == phase {
			within = 1
		}
		row.Set(appset.Value, metric.FloatValue(within))
		timer(row, within)
	}
	elapsed, length := tick-j.ticks.first, j.ticks.end-j.ticks.first
	waiting := 0.08
	if elapsed > length/5 && j.slow != n.index && u.phase == "" {
		waiting = 0.47
	}
	timer(add(appset.MPI, appset.OperationTag, "allreduce"), n.noisy(waiting, 0.08))
	add("residual", "", "").Set(appset.Value, metric.FloatValue(n.noisy(math.Exp(-4*float64(elapsed)/float64(length)), 0.1)))
	b.AddTable(&n.table)
	if j.slow == n.index && elapsed == length/5+2 {
		n.begin(eventsSet, tick)
		n.table.Add("thermal").Set(0, metric.TextValue("socket 1 has been throttled for heat"))
		b.AddTable(&n.table)
	}
}
