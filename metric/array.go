package metric

import (
	"strconv"
	"strings"
)

// Task is a run's place in a job array or a heterogeneous job.
type Task struct {
	// Name is the one that users know: "9_13", "9+1" or, in PBS, "9[13].server".
	Name string
	// Array is the ID of the whole: "9", or "9[].server".
	Array string
	// Index is -1 for a name such as "9_[5-20]", which Slurm gives to tasks that were cancelled before they started.
	Index int
	// Heterogeneous marks a component of a heterogeneous job.
	Heterogeneous bool
}

var (
	slurmTask = pattern{source: `^(\d+)(?:([_+])(\d{1,9})|_\[[\d,:%-]+\])$`}
	pbsTask   = pattern{source: `^(\d+)\[(\d{1,9})\](\..*)?$`}
)

// ParseTask reports whether a job's ID or alias is the name of a task, and of which.
func ParseTask(name string) (Task, bool) {
	if !strings.ContainsAny(name, "_+[") {
		return Task{}, false
	}
	// The usual form is read without a regular expression, as lists do this several times for each task.
	if array, index, _ := strings.Cut(name, "_"); isNumber(array) && isNumber(index) && len(index) <= 9 {
		number, _ := strconv.Atoi(index)
		return Task{Name: name, Array: array, Index: number}, true
	}
	if parts := pbsTask.regexp().FindStringSubmatch(name); parts != nil {
		index, _ := strconv.Atoi(parts[2])
		return Task{Name: name, Array: parts[1] + "[]" + parts[3], Index: index}, true
	}
	parts := slurmTask.regexp().FindStringSubmatch(name)
	if parts == nil {
		return Task{}, false
	}
	index, err := strconv.Atoi(parts[3])
	if err != nil {
		index = -1
	}
	return Task{Name: name, Array: parts[1], Index: index, Heterogeneous: parts[2] == "+"}, true
}

func isNumber(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
}

// TaskPrefixes returns how the names of an array's tasks may begin, or nil if no array can have this ID.
func TaskPrefixes(array string) []string {
	number, _, isPBS := strings.Cut(array, "[]")
	switch {
	case !isNumber(number):
		return nil
	case isPBS:
		return []string{number + "["}
	}
	return []string{number + "_", number + "+"}
}

// Task reports whether the run is a task of an array or a component of a heterogeneous job, and which.
func (j *Job) Task() (Task, bool) {
	for _, alias := range j.Aliases {
		if task, ok := ParseTask(alias); ok {
			return task, true
		}
	}
	return ParseTask(j.ID)
}
