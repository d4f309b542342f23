package gpus

import (
	"cmp"
	"slices"
	"strings"

	"strobe/internal/hostlist"
	"strobe/internal/smallsort"
	"strobe/metric"
	"strobe/samplers/internal/slurmconf"
)

// ofNode leaves out the lines that name other nodes.
func ofNode(lines []slurmconf.Line, names []string) []slurmconf.Line {
	isFor := func(line slurmconf.Line, name string) bool {
		list, err := hostlist.Parse(line["nodename"])
		return err == nil && name != "" && list.Contains(name)
	}
	known := slices.IndexFunc(names, func(name string) bool {
		return slices.ContainsFunc(lines, func(line slurmconf.Line) bool { return isFor(line, name) })
	})
	return slices.DeleteFunc(lines, func(line slurmconf.Line) bool {
		return line["nodename"] != "" && (known < 0 || !isFor(line, names[known]))
	})
}

// readSlurm works out how Slurm numbers the GPUs. With AutoDetect it sorts those
// that it finds. Otherwise it takes the types as slurm.conf lists them, and
// the files of each as gres.conf does.
func (n *Node) readSlurm(names []string) {
	dir, found := slurmconf.Find(n.root, "gres.conf")
	if !found {
		n.orders = n.usualOrders(n.all())
		return
	}
	for _, line := range dir.Read("cgroup.conf") {
		n.confined = n.confined || strings.EqualFold(line["constraindevices"], "yes")
	}
	var everywhere, here string
	var gpus []slurmconf.Line
	for _, line := range ofNode(dir.Read("gres.conf"), names) {
		if len(line) == 1 {
			everywhere = cmp.Or(line["autodetect"], everywhere)
		} else {
			here = cmp.Or(line["autodetect"], here)
		}
		if strings.EqualFold(line["name"], "gpu") {
			gpus = append(gpus, line)
		}
	}
	detect := strings.ToLower(cmp.Or(here, everywhere, "off"))
	n.scheduled = len(gpus) > 0 || detect != "off"
	if detect == "off" && slices.ContainsFunc(gpus, func(line slurmconf.Line) bool { return !strings.EqualFold(line["type"], gpus[0]["type"]) }) {
		if !sortByType(gpus, ofNode(dir.Read(slurmconf.Main), names)) {
			return
		}
	}
	if listed, ok := n.listedIn(gpus); ok {
		n.orders = n.ordersOf(listed, detect)
	}
}

// sortByType puts the lines in the order of the node's Gres=gpu:TYPE:COUNT,… and reports whether that has all their types.
func sortByType(gpus, slurmConf []slurmconf.Line) bool {
	var types []string
	for _, line := range slurmConf {
		for gres := range strings.SplitSeq(strings.ToLower(line["gres"]), ",") {
			if parts := strings.Split(gres, ":"); line["nodename"] != "" && len(parts) > 1 && parts[0] == "gpu" {
				types = append(types, parts[1])
			}
		}
	}
	rank := func(line slurmconf.Line) int { return slices.Index(types, strings.ToLower(line["type"])) }
	smallsort.Stable(gpus, func(a, b slurmconf.Line) int { return rank(a) - rank(b) })
	return rank(gpus[0]) >= 0
}

// listedIn returns the GPUs whose files the lines name. It fails if a file is of no known GPU.
func (n *Node) listedIn(gpus []slurmconf.Line) (listed []int, ok bool) {
	for _, line := range gpus {
		pattern := cmp.Or(line["file"], line["multiplefiles"])
		if pattern == "" {
			continue
		}
		// A host list cannot have a slash.
		files, err := hostlist.Names(strings.ReplaceAll(pattern, "/", "_"), 4*metric.MaxGPUs)
		var inLine []int
		for _, file := range files {
			inLine = append(inLine, n.positions(n.withFile(strings.ReplaceAll(file, "_", "/")))...)
		}
		// MultipleFiles are all of one GPU.
		wanted := 1
		if line["file"] != "" {
			wanted = len(files)
		}
		if err != nil || len(inLine) != wanted {
			return nil, false
		}
		if strings.Contains(pattern, "nvidia-cap") {
			n.devices[inLine[0]].partitioned = true
		}
		listed = append(listed, inLine...)
	}
	return listed, true
}

func (n *Node) ordersOf(listed []int, detect string) [][]int {
	if detect == "off" && len(listed) > 0 {
		return [][]int{listed}
	}
	var among Set
	for _, i := range listed {
		among |= 1 << i
	}
	among = cmp.Or(among, n.all())
	nvidia := among & n.where(func(d *device) bool { return d.major == nvidiaMajor })
	switch detect {
	case "nvml":
		return [][]int{n.positions(nvidia)}
	case "nvidia":
		return [][]int{n.inFileOrder(nvidia)}
	case "rsmi":
		return n.usualOrders(among &^ nvidia)
	}
	return n.usualOrders(among)
}

// usualOrders returns those of each make's addresses, and of its device files.
func (n *Node) usualOrders(among Set) (orders [][]int) {
	for _, major := range []int{nvidiaMajor, drmMajor} {
		if ofMake := among & n.where(func(d *device) bool { return d.major == major }); ofMake != 0 {
			orders = append(orders, n.positions(ofMake), n.inFileOrder(ofMake))
		}
	}
	return orders
}

// inFileOrder knows no position unless it knows every minor.
func (n *Node) inFileOrder(set Set) []int {
	order := n.positions(set)
	if len(order) > 1 && set&n.where(func(d *device) bool { return d.minor < 0 }) != 0 {
		return slices.Repeat([]int{unknownPosition}, len(order))
	}
	smallsort.Stable(order, func(a, b int) int { return n.devices[a].minor - n.devices[b].minor })
	return order
}
