package parquetfile

import (
	"path"
	"slices"
	"strings"
	"time"

	"strobe/store/internal/journal"
)

// Parse is the inverse of Info.Name.
func Parse(name string) (Info, bool) {
	day, isDay := journal.ParseDirectory(path.Base(path.Dir(name)))
	setDir := path.Dir(path.Dir(name))
	var window time.Duration
	if text, isRollUp := strings.CutPrefix(path.Dir(setDir), "rollups/"); isRollUp {
		window, _ = time.ParseDuration(text) // the name is built again and compared
	}
	info, ok := Partition{window, path.Base(setDir), day}.ParseBase(path.Base(name))
	return info, ok && isDay && info.Name() == name
}

// Missing returns the expected files of a partition whose rows are in none of those that are present.
func Missing(expected, present []Info) []Info {
	return slices.DeleteFunc(Current(expected), func(file Info) bool {
		return slices.ContainsFunc(present, func(f Info) bool { return f == file || f.replaces(file) })
	})
}

// Inputs returns those of a partition's files that were merged into one, leaving out any that others of them replace.
func (i Info) Inputs(files []Info) []Info {
	return Current(slices.DeleteFunc(slices.Clone(files), func(f Info) bool { return !i.replaces(f) }))
}
