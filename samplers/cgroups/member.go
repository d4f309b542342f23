package cgroups

import (
	"path"
	"strings"
)

// JobPaths returns the Path of each job that a process is in, given its
// /proc/PID/cgroup. Each is followed from the root, since a user who has been
// delegated a cgroup can give those below it any names.
func JobPaths(membership string) (paths []string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		at, job := rootV1, Job{}
		if fields[1] == "" {
			at = rootV2
		}
		// Cleaning drops the steps up from a reader's own cgroup namespace.
		for name := range strings.FieldsFuncSeq(path.Clean(fields[2]), func(r rune) bool { return r == '/' }) {
			job.Path = path.Join(job.Path, name)
			at = descend(at, name, &job)
			if at == jobItself {
				paths = append(paths, job.Path)
				break
			}
		}
	}
	return paths
}
