package parquetfile

import (
	"fmt"
	"path"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

const nameFormat = "%02d%02d%02d-%02d%02d%02d.i%d.s%d-%d.parquet"

// Info is what a file's path says of it, which is enough to plan a query.
type Info struct {
	Set string
	// From and To enclose the file's ticks, and lie in one day.
	From, To metric.Time
	Interval time.Duration
	// The file holds rows of the journal's segments from First to Last.
	First, Last uint64
}

// Name returns the file's path within the store.
func (i Info) Name() string {
	h0, m0, s0 := i.From.UTC().Clock()
	h1, m1, s1 := i.To.UTC().Clock()
	return path.Join(directory(i.Set, journal.DayOf(i.From)),
		fmt.Sprintf(nameFormat, h0, m0, s0, h1, m1, s1, i.Interval.Microseconds(), i.First, i.Last))
}

func directory(set string, day journal.Day) string { return path.Join("parquet", set, day.Directory()) }

// Days returns the days for which a set has files.
func Days(dir disk.Dir, set string) ([]journal.Day, error) {
	names, err := dir.List(path.Join("parquet", set))
	var days []journal.Day
	for _, name := range names {
		if day, ok := journal.ParseDirectory(name); ok {
			days = append(days, day)
		}
	}
	return days, err
}

// List returns a day's files. It passes over any that Strobe did not name.
func List(dir disk.Dir, set string, day journal.Day) ([]Info, error) {
	names, err := dir.List(directory(set, day))
	var files []Info
	for _, name := range names {
		info := Info{Set: set}
		var h0, m0, s0, h1, m1, s1, micros time.Duration
		_, err := fmt.Sscanf(name, nameFormat, &h0, &m0, &s0, &h1, &m1, &s1, &micros, &info.First, &info.Last)
		info.From = day.Start().Add(h0*time.Hour + m0*time.Minute + s0*time.Second)
		info.To = day.Start().Add(h1*time.Hour+m1*time.Minute+(s1+1)*time.Second) - 1
		info.Interval = micros * time.Microsecond
		if err == nil && path.Base(info.Name()) == name {
			files = append(files, info)
		}
	}
	return files, err
}
