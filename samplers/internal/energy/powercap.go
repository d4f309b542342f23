package energy

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/internal/smallsort"
	"strobe/samplers/internal/source"
)

const (
	registerZones = "intel-rapl:"
	mappedZones   = "intel-rapl-mmio:"
)

// zoneDir is a RAPL zone as powercap shows it.
type zoneDir struct {
	path string
	// name is like "package-0" or "package-0/dram".
	name string
	// instance is name, made distinct.
	instance string
}

// listZones returns each zone once. With an error, some may be missing.
func listZones(class string) ([]zoneDir, error) {
	entries, firstErr := source.EntryNames(class)
	var zones []zoneDir
	count := map[string]int{}
	for _, prefix := range []string{registerZones, mappedZones} {
		for _, path := range zonePaths(class, entries, prefix) {
			name, err := zoneName(class, path)
			firstErr = cmp.Or(firstErr, err)
			// A memory-mapped zone is another view of the one with its name.
			if err != nil || prefix == mappedZones && count[name] > 0 {
				continue
			}
			zone := zoneDir{path: path, name: name, instance: name}
			count[name]++
			if count[name] > 1 {
				zone.instance = fmt.Sprintf("%s.%d", name, count[name])
			}
			zones = append(zones, zone)
		}
	}
	smallsort.Stable(zones, func(a, b zoneDir) int { return strings.Compare(a.instance, b.instance) })
	return zones, firstErr
}

// zonePaths finds the zones with a prefix. The kernel shows a child both beside
// and inside its parent, but a copy of the tree may have only the second.
func zonePaths(class string, entries []string, prefix string) []string {
	var paths []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry, prefix) {
			continue
		}
		paths = append(paths, filepath.Join(class, entry))
		inside, _ := source.EntryNames(filepath.Join(class, entry)) // reading its name reports any fault
		for _, child := range inside {
			if strings.HasPrefix(child, entry+":") && !slices.Contains(entries, child) {
				paths = append(paths, filepath.Join(class, entry, child))
			}
		}
	}
	return paths
}

// zoneName goes by the name files: a directory's number is not the socket's.
func zoneName(class, path string) (string, error) {
	file := filepath.Join(path, "name")
	name, err := source.ReadString(file)
	if err == nil && name == "" {
		err = &fs.PathError{Op: "read", Path: file, Err: io.ErrUnexpectedEOF}
	}
	id := filepath.Base(path)
	if err != nil || strings.Count(id, ":") < 2 {
		return name, err
	}
	parent, err := zoneName(class, filepath.Join(class, id[:strings.LastIndexByte(id, ':')]))
	return parent + "/" + name, err
}

// isPackage reports whether a zone is a socket, or one of its dies.
func (z zoneDir) isPackage() bool {
	return strings.HasPrefix(z.name, "package-") && !strings.Contains(z.name, "/")
}

// isMemory reports whether a zone is DRAM, which lies outside its package.
func (z zoneDir) isMemory() bool { return filepath.Base(z.name) == "dram" }

// socket returns "package-0" for "package-0-die-1".
func (z zoneDir) socket() (name string, isDie bool) {
	name, _, isDie = strings.Cut(z.name, "-die-")
	return name, isDie
}

// number reads a setting of the zone. It is 0 if unknown.
func (z zoneDir) number(file string) uint64 {
	f := source.NewFile(filepath.Join(z.path, file))
	defer f.Close()
	value, _ := f.ReadUint()
	return value
}

// diesShareRegister reports whether the CPU has one energy register a socket,
// which every die's zone repeats. Intel's dies have one each.
func diesShareRegister(env source.Env) bool {
	file, err := os.OpenFile(env.Path("proc/cpuinfo"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	// The vendor is on the second line, and the rest is slow to produce.
	head, _ := io.ReadAll(io.LimitReader(file, 128))
	return bytes.Contains(head, []byte("AuthenticAMD")) || bytes.Contains(head, []byte("HygonGenuine"))
}
