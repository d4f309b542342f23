package signals

import (
	"slices"
	"sync"

	"strobe/metric"
	"strobe/metric/appset"
	"strobe/quantity"
)

// Signal is something that can be laid on a Grid.
type Signal int

// These have a row for each node.
const (
	// Sent and Received are bytes a second over the fabric or, on a node that has none, over Ethernet.
	Sent Signal = iota
	Received
	PacketsSent
	PacketsReceived
	EthernetSent
	EthernetReceived
	// CPU, UserCPU and SystemCPU are numbers of busy CPUs.
	CPU
	UserCPU
	SystemCPU
	// The stalls are shares of time.
	CPUStall
	IOStall
	MemoryStall
	Processes
	Memory
	// Power is that of the node's own meter, or else of its packages and DRAM.
	Power
	MemoryBandwidth
	// IO is the bytes a second to and from shared file systems and local disks.
	IO
	// Metadata is the calls a second on names and attributes, in shared file systems.
	Metadata
	// InMPI is the mean share of time that the node's ranks spend in MPI.
	InMPI
	MPICalls
	// NodeCPU and BlockedThreads are of the whole node, also while it is shared.
	NodeCPU
	BlockedThreads
	// CPUClock is in hertz, and the next two are the shares of time in which heat held back the CPUs, and whole sockets.
	CPUClock
	CPUsTooHot
	SocketsTooHot
	// InLustre is the number of threads that are in a read or write of Lustre, which counts as no stall.
	InLustre
	// SwapIn is pages a second.
	SwapIn
	// LinkRate is the bytes a second that a node's fabric ports can carry, and LinkErrors is errors a second.
	LinkRate
	LinkErrors

	// These have a row for each of the job's GPUs.

	GPUInUse
	SMActivity
	GPUPower
	GPUMemoryBusy
	GPULinkSent
	GPUMemory
	GPUClock
	// GPUTooHot is the share of time in which heat or a power brake held it back.
	GPUTooHot
	GPUTemperature

	// RankInMPI and RankMPICalls have a row for each rank, whose number is the instance.
	RankInMPI
	RankMPICalls
	// OperationTime is the share of time in each of the MPI library's series.
	OperationTime
	// OperationPolls is the calls a second in each series such as MPI_Test's, which MPICalls leaves out.
	OperationPolls
	// AppCounts and AppCalls have a row for each node and name.
	AppCounts
	AppCalls
	// AppTime is the share of time in each series of an application's timers and phases.
	AppTime
)

// definition says how a Signal is read.
type definition struct {
	// addends are summed. Each is measured, on each node, by the first source that it has there.
	addends []quantity.Quantity
	// group names the row that a series goes into. If it is nil, each node has one.
	group func(*metric.Series) string
	// ofAnyone keeps the values from the time in which a node was shared.
	ofAnyone bool
	// perRank divides a node's sum by its number of ranks.
	perRank bool
}

func byNode(addends ...quantity.Quantity) definition { return definition{addends: addends} }

func grouped(q quantity.Quantity, group func(*metric.Series) string) definition {
	return definition{addends: []quantity.Quantity{q}, group: group}
}

func ofAnyone(q quantity.Quantity) definition {
	return definition{addends: []quantity.Quantity{q.OfNodes()}, ofAnyone: true}
}

var definitions = sync.OnceValue(newDefinitions)

func newDefinitions() map[Signal]definition {
	hotCPUs, hotSockets := quantity.CPUThrottling()
	return map[Signal]definition{
		Sent:             byNode(quantity.Sent.Bytes()),
		Received:         byNode(quantity.Received.Bytes()),
		PacketsSent:      byNode(quantity.Sent.Packets()),
		PacketsReceived:  byNode(quantity.Received.Packets()),
		EthernetSent:     byNode(quantity.Sent.EthernetBytes()),
		EthernetReceived: byNode(quantity.Received.EthernetBytes()),
		CPU:              byNode(quantity.CPU()),
		UserCPU:          byNode(quantity.UserCPU()),
		SystemCPU:        byNode(quantity.SystemCPU()),
		CPUStall:         byNode(quantity.CPUStall()),
		IOStall:          byNode(quantity.IOStall()),
		MemoryStall:      byNode(quantity.MemoryStall()),
		Processes:        byNode(quantity.Processes()),
		Memory:           byNode(quantity.Memory()),
		Power:            byNode(powerWithoutGPUs()),
		MemoryBandwidth:  byNode(quantity.MemoryBandwidth()),
		IO:               byNode(fileTraffic()...),
		Metadata:         byNode(metadataCalls()...),
		InMPI:            {addends: []quantity.Quantity{quantity.RanksInMPI()}, perRank: true},
		MPICalls:         byNode(quantity.MPICalls()),
		NodeCPU:          ofAnyone(quantity.CPU()),
		BlockedThreads:   ofAnyone(quantity.BlockedThreads()),
		GPUInUse:         grouped(quantity.GPUInUse(), quantity.ByInstance),
		SMActivity:       grouped(quantity.SMActivity(), quantity.ByInstance),
		GPUPower:         grouped(quantity.GPUPower(), quantity.ByInstance),
		GPUMemoryBusy:    grouped(quantity.GPUMemoryBusy(), quantity.ByInstance),
		GPULinkSent:      grouped(quantity.GPULinkSent(), quantity.ByInstance),
		RankInMPI:        grouped(quantity.RanksInMPI(), rankOf),
		RankMPICalls:     grouped(quantity.MPICalls(), rankOf),
		OperationTime:    grouped(quantity.RanksInMPI(), quantity.ByInstance),
		OperationPolls:   grouped(quantity.MPIPolls(), quantity.ByInstance),
		AppCounts:        grouped(quantity.AppCounts(), nameOf),
		AppCalls:         grouped(quantity.AppCalls(), nameOf),
		AppTime:          grouped(quantity.AppTime(), quantity.ByInstance),
		CPUClock:         ofAnyone(quantity.Quantity{Sources: []quantity.Source{quantity.CPUClock()}}),
		CPUsTooHot:       ofAnyone(quantity.Quantity{Sources: []quantity.Source{hotCPUs}}),
		SocketsTooHot:    ofAnyone(quantity.Quantity{Sources: []quantity.Source{hotSockets}}),
		InLustre:         byNode(quantity.InLustre()),
		SwapIn:           ofAnyone(quantity.SwapIn()),
		LinkRate:         ofAnyone(quantity.LinkRate()),
		LinkErrors:       ofAnyone(quantity.LinkErrors()),
		GPUMemory:        grouped(quantity.GPUMemory(), quantity.ByInstance),
		GPUClock:         grouped(quantity.GPUClock(), quantity.ByInstance),
		GPUTooHot:        grouped(quantity.GPUSlowdown(), quantity.ByInstance),
		GPUTemperature:   grouped(quantity.GPUTemperature(), quantity.ByInstance),
	}
}

func powerWithoutGPUs() quantity.Quantity {
	q := quantity.Power()
	q.Sources = slices.DeleteFunc(slices.Clone(q.Sources), func(s quantity.Source) bool { return quantity.IsGPUSet(s.Set) })
	return q
}

func fileTraffic() []quantity.Quantity {
	all := []quantity.Quantity{quantity.Disks()}
	for _, f := range quantity.Shared() {
		all = append(all, f.BytesOf(quantity.Read), f.BytesOf(quantity.Write))
	}
	return all
}

func metadataCalls() (all []quantity.Quantity) {
	for _, f := range quantity.Shared() {
		all = append(all, f.Metadata())
	}
	return all
}

func rankOf(s *metric.Series) string {
	_, _, rank := appset.ParseRanked(s.Instance)
	return rank
}

func nameOf(s *metric.Series) string {
	name, tags, _ := appset.ParseRanked(s.Instance)
	return appset.Instance(name, tags)
}
