package csvlog

import (
	"path"
	"strings"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// EachFile calls visit with each of the store's CSV files, and a time by which
// its rows have ended. It passes over files that Strobe did not name.
func EachFile(dir disk.Dir, visit func(name string, end metric.Time) error) error {
	saved, err := ReadCheckpoint(dir)
	if err != nil {
		return err
	}
	type entry struct {
		name  string
		start metric.Time
	}
	var files []entry
	err = disk.Walk(dir, "csv", func(name string, _ int64) error {
		day, isDay := journal.ParseDirectory(path.Base(path.Dir(name)))
		clock, _, _ := strings.Cut(path.Base(name), ".s")
		if start, err := time.Parse("150405", clock); err == nil && isDay && strings.HasSuffix(name, suffix) {
			files = append(files, entry{name, day.Start() + metric.Time(start.Hour()*3600+start.Minute()*60+start.Second())*1e6})
		}
		return nil
	})
	for i := 0; i < len(files) && err == nil; i++ {
		// The period may have been longer when the file was written.
		f := files[i]
		end := (journal.DayOf(f.start) + 1).Start()
		for _, next := range files[i+1:] {
			if path.Dir(next.name) != path.Dir(f.name) {
				break
			} else if next.start > f.start {
				end = min(end, max(next.start, f.start.Add(saved.Roll)))
				break
			}
		}
		err = visit(f.name, end)
	}
	return err
}
