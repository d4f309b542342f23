// Package mounts samples mounted file systems: their capacity, and the traffic
// of NFS.
package mounts

import (
	"math/bits"
	"path"
	"slices"

	"strobe/metric"
	"strobe/samplers/internal/mountinfo"
	"strobe/samplers/internal/source"
)

// Definitions returns the samplers of this package.
func Definitions() []source.Definition {
	return []source.Definition{nfs(), nfsRPC(), filesystem()}
}

// procedure is a kind of NFS request, which each version of the protocol may
// have in several forms.
type procedure struct {
	stem, help string
	// names are those in mountstats.
	names []string
	// v2, v3 and v4 are positions in the lines of /proc/net/rpc/nfs. For v4 they
	// are the Linux client's own numbers, not the protocol's.
	v2, v3, v4 []int
}

// v4ReadPlus is the highest position that is read.
const v4ReadPlus = 68

var procedures = []procedure{
	{"read", "Requests to read", []string{"READ", "READ_PLUS"}, []int{6}, []int{6}, []int{1, v4ReadPlus}},
	{"write", "Requests to write", []string{"WRITE"}, []int{8}, []int{7}, []int{2}},
	{"commit", "Requests to commit writes to disk", []string{"COMMIT"}, nil, []int{21}, []int{3}},
	{"open", "Requests to open; NFS 4 only", []string{"OPEN", "OPEN_NOATTR"}, nil, nil, []int{4, 6}},
	{"close", "Requests to close; NFS 4 only", []string{"CLOSE"}, nil, nil, []int{8}},
	{"getattr", "Requests to read attributes", []string{"GETATTR"}, []int{1}, []int{1}, []int{18}},
	{"setattr", "Requests to change attributes", []string{"SETATTR"}, []int{2}, []int{2}, []int{9}},
	{"lookup", "Requests to look up a name", []string{"LOOKUP"}, []int{4}, []int{3}, []int{19}},
	{"access", "Requests to check permissions", []string{"ACCESS"}, nil, []int{4}, []int{17}},
	{"readdir", "Requests to read a directory", []string{"READDIR", "READDIRPLUS"}, []int{16}, []int{16, 17}, []int{29}},
	{"create", "Requests to create a file or directory; NFS 4 creates regular files with open_ops",
		[]string{"CREATE", "MKDIR"}, []int{9, 14}, []int{8, 9}, []int{25}},
	{"remove", "Requests to remove a file or directory", []string{"REMOVE", "RMDIR"}, []int{10, 15}, []int{12, 13}, []int{21}},
	{"rename", "Requests to rename", []string{"RENAME"}, []int{11}, []int{14}, []int{22}},
}

// sums adds fields up into the columns of a row. One bad field makes its column
// null, since a partial sum would look like a reset and then a spike.
type sums struct {
	row     *metric.Row
	invalid []bool
	// malformed is set by any bad field, and is the caller's to clear.
	malformed bool
}

func (s *sums) begin(row *metric.Row) {
	s.row = row
	if len(s.invalid) != row.Len() {
		s.invalid = make([]bool, row.Len())
	}
	clear(s.invalid)
	clear(row.Bits)
	clear(row.Known)
}

func (s *sums) add(column int, field []byte, scale uint64) {
	number, ok := source.ParseUint(field)
	overflow, value := bits.Mul64(number, scale)
	if !ok || overflow != 0 {
		s.invalid[column], s.malformed = true, true
	}
	s.row.Bits[column] += value
	s.row.Known[column] = !s.invalid[column]
}

// uncovered returns the wanted mounts that their paths lead to: those with no
// other mount on top of them, or on top of a directory above them. Finding that
// out is costly for a deep path, so wanted is asked first.
func uncovered(mounts []mountinfo.Mount, wanted func(*mountinfo.Mount) bool) []mountinfo.Mount {
	type place struct{ parent, point string }
	byID, taken := map[string]mountinfo.Mount{}, map[place]bool{}
	for _, m := range mounts {
		// The initial root is its own parent.
		byID[m.ID] = m
		if m.ID != m.Parent {
			taken[place{m.Parent, m.Point}] = true
		}
	}
	covered := func(m mountinfo.Mount) bool {
		if taken[place{m.ID, m.Point}] {
			return true
		}
		// Mounts that move while the file is read can make a loop of parents.
		for range mounts {
			for dir := m.Point; dir != "/"; {
				dir = path.Dir(dir)
				if taken[place{m.Parent, dir}] {
					return true
				}
			}
			parent, listed := byID[m.Parent]
			if !listed || parent.ID == m.ID {
				break
			}
			m = parent
		}
		return false
	}
	return slices.DeleteFunc(slices.Clone(mounts), func(m mountinfo.Mount) bool { return !wanted(&m) || covered(m) })
}

// onePerFileSystem drops bind mounts and other second views of a file system.
// It prefers a view of the whole, and then the mount listed first.
func onePerFileSystem(mounts []mountinfo.Mount) []mountinfo.Mount {
	var chosen []mountinfo.Mount
	places := map[string]int{}
	for _, m := range mounts {
		switch i, seen := places[m.Superblock]; {
		case !seen:
			places[m.Superblock], chosen = len(chosen), append(chosen, m)
		case m.Subtree == "/" && chosen[i].Subtree != "/":
			chosen[i] = m
		}
	}
	return chosen
}
