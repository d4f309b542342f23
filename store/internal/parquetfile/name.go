package parquetfile

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// RetiredDir holds, under their former paths, the files that compaction has
// replaced and running queries may still want.
const RetiredDir = "retired"

const extension = ".parquet"

// Partition is one day of a set's raw rows, or of one of its roll-ups.
type Partition struct {
	// Window is 0 for raw rows.
	Window time.Duration
	Set    string
	Day    journal.Day
}

// Root returns the directory of the files with the given window.
func Root(window time.Duration) string {
	switch {
	case window == 0:
		return "parquet"
	case window < time.Hour:
		return fmt.Sprintf("rollups/%dm", window/time.Minute)
	}
	return fmt.Sprintf("rollups/%dh", window/time.Hour)
}

// Directory returns the partition's path within the store.
func (s Partition) Directory() string { return path.Join(Root(s.Window), s.Set, s.Day.Directory()) }

// Info is what a file's path says of it, which is enough to plan a query.
type Info struct {
	Set    string
	Window time.Duration
	// From and To enclose the file's ticks, and lie in one day.
	From, To metric.Time
	// Interval is the sampling interval of the rows, or of those rolled up.
	Interval time.Duration
	// The file holds rows of the journal's segments from First to Last.
	First, Last uint64
	// Level counts the compactions that its rows have been through.
	Level int
	// Part tells apart roll-ups that are alike in all else.
	Part int
}

// Partition returns the partition that the file belongs to.
func (i Info) Partition() Partition { return Partition{i.Window, i.Set, journal.DayOf(i.From)} }

// Name returns the file's path within the store.
func (i Info) Name() string {
	const clock = "150405"
	name := fmt.Sprintf("%s-%s.i%d.s%d-%d", i.From.UTC().Format(clock), i.To.UTC().Format(clock), i.Interval.Microseconds(), i.First, i.Last)
	if i.Level > 0 {
		name += fmt.Sprint(".c", i.Level)
	}
	if i.Part > 0 {
		name += fmt.Sprint(".p", i.Part)
	}
	return path.Join(i.Partition().Directory(), name+extension)
}

// RetiredName returns the file's path once it has been replaced.
func (i Info) RetiredName() string { return path.Join(RetiredDir, i.Name()) }

// replaces reports whether compaction has put the rows of old, a file of the
// same partition, into i.
func (i Info) replaces(old Info) bool {
	return i.Level > old.Level && i.First <= old.First && old.Last <= i.Last && (i.Window > 0 || i.Interval == old.Interval)
}

// Current returns the files of a partition that no other among them replaces.
func Current(files []Info) []Info {
	compacted := slices.DeleteFunc(slices.Clone(files), func(f Info) bool { return f.Level == 0 })
	return slices.DeleteFunc(slices.Clone(files), func(old Info) bool {
		return slices.ContainsFunc(compacted, func(f Info) bool { return f.replaces(old) })
	})
}

// Days returns the days for which a set has files.
func Days(dir disk.Dir, window time.Duration, set string) ([]journal.Day, error) {
	names, err := dir.List(path.Join(Root(window), set))
	var days []journal.Day
	for _, name := range names {
		if day, ok := journal.ParseDirectory(name); ok {
			days = append(days, day)
		}
	}
	return days, err
}

// Partitions returns all partitions with the given windows. With an error, it returns those found until then.
func Partitions(dir disk.Dir, windows []time.Duration) (partitions []Partition, _ error) {
	for _, window := range windows {
		sets, err := dir.List(Root(window))
		if err != nil {
			return partitions, err
		}
		for _, set := range sets {
			days, err := Days(dir, window, set)
			if err != nil && !disk.IsNotDirectory(err) {
				return partitions, err
			}
			for _, day := range days {
				partitions = append(partitions, Partition{window, set, day})
			}
		}
	}
	return partitions, nil
}

// List returns a partition's files in the order of their segments. It passes over
// any that Strobe did not name.
func (s Partition) List(dir disk.Dir) ([]Info, error) { return s.list(dir, "") }

// ListWithRetired is List with the replaced files too. It misses none that is
// retired meanwhile.
func (s Partition) ListWithRetired(dir disk.Dir) ([]Info, error) { return s.list(dir, "", RetiredDir) }

func (s Partition) list(dir disk.Dir, roots ...string) ([]Info, error) {
	var files []Info
	seen := map[string]bool{}
	for _, root := range roots {
		names, err := dir.List(path.Join(root, s.Directory()))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if info, ok := s.ParseBase(name); ok && !seen[name] {
				seen[name], files = true, append(files, info)
			}
		}
	}
	Sort(files)
	return files, nil
}

// Sort puts files in the order of their segments.
func Sort(files []Info) {
	slices.SortStableFunc(files, func(a, b Info) int { return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Last, b.Last)) })
}

// ParseBase returns the file that has a name within the partition's directory. It takes only what Name gives.
// Every scan parses the names of its days, twice, so this does without a regular expression.
func (s Partition) ParseBase(name string) (Info, bool) {
	r := nameReader{rest: name}
	info := Info{Set: s.Set, Window: s.Window}
	info.From = s.Day.Start() + r.timeOfDay("")
	info.To = s.Day.Start() + r.timeOfDay("-") + 1e6 - 1
	info.Interval = time.Duration(r.number(".i")) * time.Microsecond
	info.First = uint64(r.number(".s"))
	info.Last = uint64(r.number("-"))
	info.Level = r.optional(".c")
	info.Part = r.optional(".p")
	return info, !r.failed && r.rest == extension
}

// nameReader takes the numbers of a file's name, each after its prefix.
type nameReader struct {
	rest   string
	failed bool
}

func (r *nameReader) digits(prefix string) string {
	text, hasPrefix := strings.CutPrefix(r.rest, prefix)
	r.rest = strings.TrimLeft(text, "0123456789")
	r.failed = r.failed || !hasPrefix
	return text[:len(text)-len(r.rest)]
}

func (r *nameReader) number(prefix string) int64 {
	digits := r.digits(prefix)
	n, err := strconv.ParseInt(digits, 10, 54) // more microseconds would not fit a Duration
	r.failed = r.failed || err != nil || len(digits) > 1 && digits[0] == '0'
	return n
}

// optional reads a number that is left out if it is 0.
func (r *nameReader) optional(prefix string) int {
	if !strings.HasPrefix(strings.TrimSuffix(r.rest, extension), prefix) {
		return 0
	}
	n := r.number(prefix)
	r.failed = r.failed || n == 0
	return int(n)
}

func (r *nameReader) timeOfDay(prefix string) metric.Time {
	digits := r.digits(prefix)
	n, _ := strconv.Atoi(digits) // six digits always parse
	hour, minute, second := n/10000, n/100%100, n%100
	r.failed = r.failed || len(digits) != 6 || hour > 23 || minute > 59 || second > 59
	return metric.Time(hour*3600+minute*60+second) * 1e6
}

// step is the interval between the file's rows.
func (i Info) step() time.Duration { return cmp.Or(i.Window, i.Interval) }
