package metric

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// JobIDs is a list of jobs as Slurm's commands take it: "4211,9_13,12_[1-5,8]". The ID of an
// array or of a heterogeneous job stands for all its tasks, and a step stands for its job.
type JobIDs string

// UnmarshalText adds to the list, so that a flag may be repeated.
func (l *JobIDs) UnmarshalText(text []byte) error {
	if _, err := JobIDs(text).Parse(); err != nil {
		return err
	}
	*l = JobIDs(strings.TrimPrefix(string(*l)+","+string(text), ","))
	return nil
}

// JobSelection is a parsed JobIDs.
type JobSelection struct {
	// Names are IDs and aliases, and Arrays the IDs whose tasks may be selected. Both are sorted.
	Names, Arrays []string
	ranges        map[string][]indexRange
}

type indexRange struct{ first, last, step int }

var (
	listItem   = pattern{source: `(?:\[[^\]]*\]|[^,])+`}
	slurmStep  = pattern{source: `^(\d+(?:[_+]\d+)?)\.(?:\d+|batch|extern|interactive)$`}
	taskRanges = pattern{source: `^(\d+)_\[(.*?)(?:%\d+)?\]$`}
	taskRange  = pattern{source: `^(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?$`}
)

// Parse takes the list apart.
func (l JobIDs) Parse() (JobSelection, error) {
	s := JobSelection{ranges: map[string][]indexRange{}}
	items := listItem.regexp().FindAllString(string(l), -1)
	if len(items) == 0 {
		return s, fmt.Errorf("%.40q names no job", l)
	}
	for _, item := range items {
		if strings.Contains(item, "_[") {
			array, ranges, err := parseTaskRanges(item)
			if err != nil {
				return s, err
			}
			s.Arrays = append(s.Arrays, array)
			s.ranges[array] = append(s.ranges[array], ranges...)
			continue
		}
		name := slurmStep.regexp().ReplaceAllString(item, "$1")
		if err := CheckJobID(name); err != nil {
			return s, err
		}
		s.Names = append(s.Names, name)
		if TaskPrefixes(name) != nil {
			s.Arrays = append(s.Arrays, name)
		}
	}
	s.Names = slices.Compact(slices.Sorted(slices.Values(s.Names)))
	s.Arrays = slices.Compact(slices.Sorted(slices.Values(s.Arrays)))
	return s, nil
}

func parseTaskRanges(item string) (array string, ranges []indexRange, _ error) {
	mistake := fmt.Errorf("%.60q is not a range of an array's tasks, such as 9_[1-5,8]", item)
	whole := taskRanges.regexp().FindStringSubmatch(item)
	if whole == nil {
		return "", nil, mistake
	}
	for text := range strings.SplitSeq(whole[2], ",") {
		parts := taskRange.regexp().FindStringSubmatch(text)
		if parts == nil {
			return "", nil, mistake
		}
		first, _ := strconv.Atoi(parts[1])
		last, _ := strconv.Atoi(cmp.Or(parts[2], parts[1]))
		step, _ := strconv.Atoi(cmp.Or(parts[3], "1"))
		if last < first {
			return "", nil, mistake
		}
		ranges = append(ranges, indexRange{first, last, step})
	}
	return whole[1], ranges, nil
}

// Count returns how many tasks the name stands for.
func (t Task) Count() (count int) {
	if t.Index >= 0 {
		return 1
	}
	_, ranges, _ := parseTaskRanges(t.Name)
	for _, r := range ranges {
		count += (r.last-r.first)/r.step + 1
	}
	return max(1, count)
}

// Has reports whether a run is among those selected.
func (s *JobSelection) Has(job *Job) bool {
	isNamed := func(name string) bool {
		_, found := slices.BinarySearch(s.Names, name)
		return found
	}
	if isNamed(job.ID) || slices.ContainsFunc(job.Aliases, isNamed) {
		return true
	}
	task, isTask := job.Task()
	return isTask && (isNamed(task.Array) || slices.ContainsFunc(s.ranges[task.Array], func(r indexRange) bool {
		return r.first <= task.Index && task.Index <= r.last && (task.Index-r.first)%r.step == 0
	}))
}
