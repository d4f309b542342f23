package cgroups

import (
	"bytes"
	"hash/maphash"

	"golang.org/x/sys/unix"

	"strobe/samplers/internal/source"
)

var digestSeed = maphash.MakeSeed()

// membership sums up which processes a group has.
type membership struct {
	count   uint64
	counted bool
	// digest changes when a process or a cgroup comes or goes, or a process moves to another cgroup.
	digest uint64
}

// memberLister lists a group's processes again and again.
//
// Finding the cgroups below it costs more than reading them, so their directories stay open. They are still all that
// there are if none has been removed, and each has as many links as before: one for each child, and two of its own.
type memberLister struct {
	// paths are the directories in which to look, best first.
	paths     [][]byte
	daemonsAt int
	// kept has all the directories from the best path down, or else none.
	kept []memberDir
	// keeping says that a search has found nothing so far that rules that out.
	keeping bool
}

type memberDir struct {
	fd           int
	inode, links uint64
	// ofDaemons says that its processes are Slurm's, and not the job's.
	ofDaemons bool
}

// list also reports whether the group is there.
func (l *memberLister) list(r *Reader) (members membership, there bool) {
	if len(l.kept) > 0 && l.rereadKept(r, &members) {
		return members, true
	}
	l.close()
	members = membership{}
	for i, path := range l.paths {
		l.keeping = i == 0
		there = l.search(r, unix.AT_FDCWD, path, 0, false, &members)
		if !l.keeping {
			l.close()
		}
		if there {
			break
		}
	}
	return members, there
}

// rereadKept reports false if the cgroups have changed.
func (l *memberLister) rereadKept(r *Reader, members *membership) bool {
	for _, dir := range l.kept {
		if now, ok := statDir(r, dir.fd); !ok || now.links != dir.links || !dir.addTo(members, r) {
			return false
		}
	}
	return true
}

// search reads a directory and all below it, and reports whether it exists.
func (l *memberLister) search(r *Reader, parent int, name []byte, depth int, ofDaemons bool, members *membership) bool {
	fd := r.open(parent, name, unix.O_DIRECTORY)
	if fd < 0 {
		return false
	}
	dir, ok := statDir(r, fd)
	if !ok {
		r.close(fd)
		return false
	}
	if depth == 0 {
		var fs unix.Statfs_t
		l.keeping = l.keeping && unix.Fstatfs(fd, &fs) == nil && isCgroupFS(&fs) // a copy's links need not count its children
	}
	dir.ofDaemons = ofDaemons
	dir.addTo(members, r)
	links := uint64(2)
	if dir.links != links && depth < maxDepth {
		r.lister.each(fd, depth, func(child []byte) {
			if l.search(r, fd, child, depth+1, ofDaemons || isDaemonDir(child, depth+1, l.daemonsAt), members) {
				links++
			}
		})
	}
	l.keeping = l.keeping && links == dir.links && source.JobAllowance().Take()
	if l.keeping {
		l.kept = append(l.kept, dir)
	} else {
		r.close(fd)
	}
	return true
}

func statDir(r *Reader, fd int) (memberDir, bool) {
	var stat unix.Stat_t
	ok := r.stat(fd, &stat)
	return memberDir{fd: fd, inode: stat.Ino, links: uint64(stat.Nlink)}, ok //nolint:unconvert // it has 32 bits on arm64
}

// addTo reports false if the cgroup has been removed. The file is opened anew, as version 1 answers
// from a cache if it is read again within a second.
func (d memberDir) addTo(members *membership, r *Reader) bool {
	data, ok := r.buffer.readAt(d.fd, []byte("cgroup.procs\x00"))
	data = bytes.TrimSpace(data)
	members.digest += maphash.Comparable(digestSeed, [2]uint64{d.inode, maphash.Bytes(digestSeed, data)})
	if d.ofDaemons {
		return ok
	}
	if len(data) > 0 {
		members.count += uint64(bytes.Count(data, []byte("\n"))) + 1
	}
	members.counted = members.counted || ok
	return ok
}

func (l *memberLister) close() {
	for _, dir := range l.kept {
		unix.Close(dir.fd)
		source.JobAllowance().Return()
	}
	l.kept = l.kept[:0]
}
