package lustre

import (
	"strobe/metric"
	"strobe/samplers/internal/source"
)

const noColumn = -1

// layout declares the counters of a set, and the statistic that fills each.
type layout struct {
	metrics []metric.Metric
	byName  map[string]statistic
}

// statistic says which columns take a Lustre counter's number of samples and
// their sum.
type statistic struct{ samples, sum int }

// operation is a request that Lustre counts under name.
type operation struct{ name, help string }

// column is not inlined, for the reason that source.Counter is not.
//
//go:noinline
func (l *layout) column(stem, unit, help string) int {
	l.metrics = append(l.metrics, source.Counter(stem, unit, help))
	return len(l.metrics) - 1
}

func (l *layout) bind(name string, s statistic) {
	if l.byName == nil {
		l.byName = map[string]statistic{}
	}
	l.byName[name] = s
}

// transfer declares the bytes and operations of "read" or "write".
func (l *layout) transfer(direction, bytesHelp, opsHelp string) {
	sum := l.column(direction, "bytes", bytesHelp)
	l.bind(direction+"_bytes", statistic{samples: l.column(direction, "ops", opsHelp), sum: sum})
}

// transferTimes declares the time spent in reads and in writes.
func (l *layout) transferTimes() {
	for _, direction := range []string{"read", "write"} {
		l.bind(direction, statistic{samples: noColumn, sum: l.timeColumn(direction)})
	}
}

func (l *layout) timeColumn(stem string) int {
	return l.column(stem+"_time", "us", "Time spent in "+stem+"_ops, summed over them")
}

// counted declares operations by their number alone.
func (l *layout) counted(operations ...operation) {
	for _, op := range operations {
		l.bind(op.name, statistic{samples: l.column(op.name, "ops", op.help), sum: noColumn})
	}
}

// timed declares operations by their number and the time spent in them.
func (l *layout) timed(operations ...operation) {
	for _, op := range operations {
		l.timedAs(op.name, op)
	}
}

// timedAs is timed for columns that are named otherwise than Lustre's counter.
func (l *layout) timedAs(stem string, op operation) {
	l.bind(op.name, statistic{samples: l.column(stem, "ops", op.help), sum: l.timeColumn(stem)})
}

func (l *layout) isTime(column int) bool { return l.metrics[column].Unit == "us" }

// namespaceOperations are counted alike by clients and metadata servers.
var namespaceOperations = []operation{
	{"open", "Opens of files and directories"},
	{"close", "Closes of files and directories"},
	{"mknod", "Calls of mknod; an MDT also counts files that open creates"},
	{"link", "Creations of hard links"},
	{"unlink", "Removals of files"},
	{"mkdir", "Creations of directories"},
	{"rmdir", "Removals of directories"},
	{"rename", "Renames"},
	{"getxattr", "Reads of extended attributes"},
	{"setxattr", "Changes of extended attributes"},
}

// attributeOperations are counted by clients and both kinds of server.
var attributeOperations = []operation{
	{"getattr", "Reads of attributes, as by stat"},
	{"setattr", "Changes of attributes, as by chmod"},
	{"statfs", "Queries of free space"},
}

// dataOperations are counted by both kinds of server.
var dataOperations = []operation{
	{"sync", "Requests to commit to disk"},
	{"punch", "Truncations and punched holes"},
}

// objectOperations are counted by object servers.
var objectOperations = []operation{
	{"create", "Requests to create objects"},
	{"destroy", "Removals of objects"},
	{"get_info", "Queries of settings and extent maps"},
	{"set_info", "Changes of settings, such as grants"},
	{"quotactl", "Quota requests"},
}
