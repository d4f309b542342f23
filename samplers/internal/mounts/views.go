package mounts

import (
	"path"
	"slices"

	"strobe/samplers/internal/mountinfo"
)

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
