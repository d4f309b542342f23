package proctree

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// walker finds this process's descendants.
type walker struct {
	// outside holds the processes known not to be among them, so that a node's
	// thousands of kernel threads are looked at only once.
	outside map[int]bool
}

// excludeAll leaves out every process that exists now, and what those will start.
func (w *walker) excludeAll() error {
	all, err := procfs.AllProcs()
	w.outside = map[int]bool{}
	for _, proc := range all {
		w.outside[proc.PID] = true
	}
	return err
}

// walk returns the descendants, parents first.
func (w *walker) walk() ([]procfs.Proc, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	self, outside := os.Getpid(), map[int]bool{0: true}
	children := map[int][]procfs.Proc{}
	for _, proc := range all {
		if w.outside[proc.PID] || proc.PID == self {
			outside[proc.PID] = true
		} else if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], proc)
		}
	}
	roots := children[self]
	delete(children, self)
	// One whose parent exited during the walk is in neither group, until the next.
	for parent := range maps.Clone(outside) {
		for _, proc := range descend(children[parent], children) {
			outside[proc.PID] = true
		}
	}
	w.outside = outside

	// Where the kernel cannot list the main thread's children, helpers count too.
	if listed, err := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/children", self)); err == nil {
		own := strings.Fields(string(listed))
		roots = slices.DeleteFunc(roots, func(p procfs.Proc) bool { return !slices.Contains(own, strconv.Itoa(p.PID)) })
	}
	return descend(roots, children), nil
}

func descend(roots []procfs.Proc, children map[int][]procfs.Proc) []procfs.Proc {
	tree := slices.Clone(roots)
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
		delete(children, tree[i].PID)
	}
	return tree
}
