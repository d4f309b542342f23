package lustre

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const jobsBufferBytes = 64 << 10

func jobsLayout() *layout {
	// Every column lowers the number of rows that fit a table, hence no times
	// for the lesser operations.
	l := &layout{}
	l.transfer("read", "Bytes that the job read from the target", "Bulk reads")
	l.transfer("write", "Bytes that the job wrote to the target", "Bulk writes")
	l.transferTimes()
	l.counted(slices.Concat(namespaceOperations, attributeOperations, dataOperations, objectOperations)...)
	l.counted(operation{"fallocate", "Requests to allocate space"})
	l.bind("prealloc", l.byName["fallocate"])
	return l
}

func jobs() source.Definition {
	l := jobsLayout()
	maxRows := metric.RowLimit(len(l.metrics))
	def := source.Definition{
		Name: metric.LustreJobsSet,
		Help: fmt.Sprintf("What each job asks of each Lustre target, from a server's job_stats. "+
			"What a target does not count is null. Of more than %d entries, those idle for longest are left out.", maxRows),
		Instance:    "the target, a slash, and Lustre's job ID, which may be empty or hold slashes: `scratch-OST000a/4211`",
		Metrics:     l.metrics,
		MinInterval: 30 * time.Second,
	}
	def.Lacking = withoutLustre
	def.New = func(env source.Env) (source.Sampler, error) {
		s := &jobsSampler{tree: tree{env}, parser: jobParser{layout: l}, rows: recentRows{limit: maxRows}}
		if err := s.firstScan(); err != nil {
			return nil, err
		}
		s.buf = make([]byte, jobsBufferBytes)
		s.parser.emit = s.addEntry
		s.tooMany = fmt.Errorf("job_stats has more than the %d entries that fit one reading, so those idle for longest are left out; "+
			"lower job_cleanup_interval, choose a jobid_name with fewer values, or exclude some entries", maxRows)
		return s, nil
	}
	return def
}

type jobsSampler struct {
	tree    tree
	parser  jobParser
	rows    recentRows
	buf     []byte
	targets []*jobTarget
	// generation numbers the calls of Sample, and current is the target being read.
	generation uint64
	current    *jobTarget

	unmatched, tooMany error
}

type jobTarget struct {
	name, deviceType string
	file             *file
	// entries remembers IDs, so that only a new one allocates.
	entries map[string]*jobEntry
}

type jobEntry struct {
	// instance is empty if the entry is filtered out.
	instance string
	lastSeen uint64
}

// firstScan returns nil if it finds something to read or to warn of.
func (s *jobsSampler) firstScan() error {
	_ = s.Rescan() // it leaves its problems to Sample
	var blocked error
	for _, target := range s.targets {
		blocked = target.file.checkAccess()
		if blocked == nil {
			return nil
		}
	}
	if blocked == nil && s.unmatched == nil {
		return source.Absent("no Lustre target with job_stats in %s, or its twins in sysfs and debugfs", s.tree.Path(procRoot))
	}
	return blocked
}

func (s *jobsSampler) Rescan() error {
	known, filter := s.targets, targetFilter(s.tree.Filter)
	s.targets = nil
	var names []string
	for _, deviceType := range []string{"obdfilter", "mdt"} {
		for _, device := range s.tree.devices(deviceType) {
			name := device
			if slices.Contains(names, name) {
				name += "." + deviceType
			}
			names = append(names, name)
			if !filter.Keeps(name) {
				continue
			}
			target := &jobTarget{name: name, deviceType: deviceType, entries: map[string]*jobEntry{}}
			if i := slices.IndexFunc(known, func(t *jobTarget) bool { return t.name == name && t.deviceType == deviceType }); i >= 0 {
				target = known[i]
			}
			if target.file.needsFinding() {
				target.file = s.tree.find(deviceType, device, "job_stats")
			}
			if target.file != nil {
				s.targets = append(s.targets, target)
			}
		}
	}
	s.unmatched = filter.CheckIncludes("Lustre target", names)
	return nil
}

// targetFilter keeps the targets that may have an entry which f keeps.
func targetFilter(f source.Filter) source.Filter {
	var targets source.Filter
	for _, p := range f.Include {
		target, _, _ := strings.Cut(string(p), "/")
		targets.Include = append(targets.Include, source.Pattern(target))
	}
	for _, p := range f.Exclude {
		targets.Exclude = append(targets.Exclude, source.Pattern(strings.TrimSuffix(string(p), "/*")))
	}
	return targets
}

func (s *jobsSampler) Sample(t *metric.Table) error {
	t.Reset(s.tree.Schema)
	s.rows.begin(t)
	s.generation++
	var failure error
	for _, s.current = range s.targets {
		failure = cmp.Or(failure, s.parser.read(s.current.file, s.buf))
		maps.DeleteFunc(s.current.entries, func(_ string, e *jobEntry) bool { return e.lastSeen != s.generation })
	}
	if s.rows.overflowed {
		failure = cmp.Or(failure, s.tooMany)
	}
	return cmp.Or(failure, s.unmatched)
}

func (s *jobsSampler) addEntry(id []byte, lastActive uint64, values *metric.Vector) {
	entry := s.current.entries[string(id)]
	if entry == nil {
		entry = &jobEntry{}
		instance := s.current.name + "/" + string(id)
		if s.tree.Filter.Keeps(instance) {
			entry.instance = instance
		}
		s.current.entries[instance[len(instance)-len(id):]] = entry
	}
	// The kernel prints a page at a time, and may repeat an entry if others
	// were added in between.
	if entry.instance != "" && entry.lastSeen != s.generation {
		s.rows.add(entry.instance, lastActive, values)
	}
	entry.lastSeen = s.generation
}

func (s *jobsSampler) Close() {}

// recentRows fills a table with the most recently active of the rows offered.
// Lustre lists a job for minutes after its last request, so the idle entries,
// which would add no rate, are the ones to lose.
type recentRows struct {
	limit      int
	table      *metric.Table
	ages       ageHeap
	overflowed bool
}

func (r *recentRows) begin(t *metric.Table) {
	r.table, r.ages, r.overflowed = t, r.ages[:0], false
}

func (r *recentRows) add(instance string, lastActive uint64, values *metric.Vector) {
	if len(r.ages) < r.limit {
		r.ages = append(r.ages, rowAge{row: len(r.table.Rows), lastActive: lastActive})
		r.table.Add(instance).CopyFrom(values)
		return
	}
	if !r.overflowed {
		r.overflowed = true
		heap.Init(&r.ages)
	}
	if oldest := &r.ages[0]; lastActive > oldest.lastActive {
		row := &r.table.Rows[oldest.row]
		row.Instance, oldest.lastActive = metric.CleanText(instance), lastActive
		row.CopyFrom(values)
		heap.Fix(&r.ages, 0)
	}
}

type rowAge struct {
	row        int
	lastActive uint64
}

// ageHeap has the row that has been idle for longest on top.
type ageHeap []rowAge

func (h *ageHeap) Len() int           { return len(*h) }
func (h *ageHeap) Less(i, j int) bool { return (*h)[i].lastActive < (*h)[j].lastActive }
func (h *ageHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *ageHeap) Push(x any)         { *h = append(*h, x.(rowAge)) }

func (h *ageHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
