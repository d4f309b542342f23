// Package gpus tells which of a node's GPUs a job has. It only reads the
// drivers' and Slurm's files, and so also knows the GPUs that are not sampled.
package gpus

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/samplers/internal/source"
)

// The major numbers of /dev/nvidiaN and /dev/dri/renderDN.
const (
	nvidiaMajor = 195
	drmMajor    = 226
)

// device is one GPU.
type device struct {
	address, uuid string
	// major and minor are of its device file. The minor is -1 if it is unknown.
	major, minor int
	// partitioned means that it is handed out in slices, as with MIG.
	partitioned bool
}

func (d *device) file() string {
	if d.major == nvidiaMajor {
		return fmt.Sprint("/dev/nvidia", d.minor)
	}
	return fmt.Sprint("/dev/dri/renderD", d.minor)
}

// Set is some of a Node's GPUs, with a bit for each.
type Set uint64

// Node is the GPUs of a host, and how its scheduler hands them out.
type Node struct {
	root string
	// devices is sorted by address.
	devices []device
	// orders are the ways in which the scheduler may have numbered them. Each has positions in devices.
	orders [][]int
	// scheduled means that Slurm hands out the GPUs, and confined that it keeps a job from the others'.
	scheduled, confined bool
}

// driver makes reads wait their turn, so that a hung driver blocks one thread and not one for each job.
var driver sync.Mutex

// Read returns the node under root, which goes by the first of the names that
// Slurm's files know. It waits for as long as the GPUs' driver does.
func Read(root string, names ...string) *Node {
	driver.Lock()
	defer driver.Unlock()
	n := &Node{root: cmp.Or(root, "/")}
	n.devices = append(n.readNvidia(), n.readAMD()...)
	smallsort.Stable(n.devices, func(a, b device) int { return strings.Compare(a.address, b.address) })
	if len(n.devices) > metric.MaxGPUs || slices.ContainsFunc(n.devices, func(d device) bool { return !metric.IsGPUName(d.address) }) {
		n.devices = nil
	}
	if n.HasGPUs() {
		n.readSlurm(names)
	}
	return n
}

// HasGPUs reports whether a driver lists any.
func (n *Node) HasGPUs() bool { return len(n.devices) > 0 }

func (n *Node) path(elements ...string) string {
	return filepath.Join(n.root, filepath.Join(elements...))
}

func (n *Node) readNvidia() (devices []device) {
	const dir = "proc/driver/nvidia"
	addresses, _ := source.EntryNames(n.path(dir, "gpus"))
	for _, address := range addresses {
		d := device{address: strings.ToLower(address), major: nvidiaMajor, minor: -1}
		information, _ := os.ReadFile(n.path(dir, "gpus", address, "information"))
		for line := range strings.Lines(string(information)) {
			key, value, _ := strings.Cut(line, ":")
			value = strings.TrimSpace(value)
			switch minor, err := strconv.Atoi(value); {
			case key == "Device Minor" && err == nil:
				d.minor = minor
			case key == "GPU UUID" && metric.IsGPUName(value): // it is question marks until the GPU is first used
				d.uuid = value
			}
		}
		slicesOf, _ := source.ListNumbered(n.path(dir, "capabilities", fmt.Sprint("gpu", d.minor), "mig"), "gi")
		d.partitioned = len(slicesOf) > 0
		devices = append(devices, d)
	}
	return devices
}

func (n *Node) readAMD() (devices []device) {
	const dir = "sys/class/drm"
	renderMinors := map[string]int{}
	minors, _ := source.ListNumbered(n.path(dir), "renderD")
	for _, minor := range minors {
		renderMinors[source.DeviceName(n.path(dir, fmt.Sprint("renderD", minor), "device"))] = minor
	}
	cards, _ := source.ListNumbered(n.path(dir), "card")
	for _, card := range cards {
		at := n.path(dir, fmt.Sprint("card", card), "device")
		d := device{address: source.DeviceName(at), major: drmMajor}
		// Only amdgpu has this file, and not for a partition of a GPU.
		if d.address == "" || !source.Exists(filepath.Join(at, "mem_info_vram_total")) {
			continue
		}
		d.minor = cmp.Or(renderMinors[d.address], -1)
		if id, _ := source.ReadString(filepath.Join(at, "unique_id")); metric.IsGPUName(id) {
			d.uuid = id
		}
		mode, _ := source.ReadString(filepath.Join(at, "current_compute_partition"))
		d.partitioned = strings.HasSuffix(mode, "PX") && mode != "SPX"
		devices = append(devices, d)
	}
	return devices
}

// where returns the GPUs that pass a test.
func (n *Node) where(holds func(*device) bool) (set Set) {
	for i := range n.devices {
		if holds(&n.devices[i]) {
			set |= 1 << i
		}
	}
	return set
}

func (n *Node) all() Set         { return n.where(func(*device) bool { return true }) }
func (n *Node) partitioned() Set { return n.where(func(d *device) bool { return d.partitioned }) }

// Named returns the GPUs that have one of the addresses.
func (n *Node) Named(addresses []string) Set {
	return n.where(func(d *device) bool { return slices.Contains(addresses, d.address) })
}

// positions returns a set's members in the order of their addresses.
func (n *Node) positions(set Set) (positions []int) {
	for i := range n.devices {
		if set&(1<<i) != 0 {
			positions = append(positions, i)
		}
	}
	return positions
}
