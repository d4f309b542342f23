package store

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"strobe/internal/disk"
	"strobe/internal/disk/disktest"
	"strobe/metric"
)

const (
	loadHeader = "time,node,instance,job_id,offset_us,value\n"
	firstCSV   = "csv/load/date=2026-02-01/000000.s0000000001-000.v1.csv"
)

func waitForCSV(t *testing.T, d *disktest.Disk, ending string) {
	t.Helper()
	eventually(t, "a CSV file ends in "+ending, func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(d.Files("csv/"))), func(text string) bool { return strings.HasSuffix(text, ending) })
	})
}

func wantFiles(t *testing.T, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got files %q\nwant %q", got, want)
	}
}

func TestCSVShowsRowsAtOnceAndRolls(t *testing.T) {
	t.Parallel()
	d, p, config := disktest.New(), producer("n1", "a", 0), slowConfig(CSV)
	config.CSVRoll = time.Minute
	w := mustOpen(t, d, config)
	put(t, w, p, tick(1, 1))
	waitForCSV(t, d, ",1\n")
	check(t, closeWriter(w))

	w = mustOpen(t, d, config)
	wider := tick(4, 301)
	wider.Tables[0].Reset(gauges("load", "extra"))
	row := wider.Tables[0].Add("=1+1")
	row.SetUint(0, 9)
	row.Job, wider.Tables[0].Offset = "7", metric.Offset(15)
	put(t, w, p, tick(2, 59), tick(3, 300), wider, tick(5, 302))
	check(t, closeWriter(w))
	wantFiles(t, d.Files("csv/"), map[string]string{
		firstCSV: loadHeader + "2026-02-01T00:00:01.000Z,n1,,,,1\n2026-02-01T00:00:59.000Z,n1,,,,2\n",
		"csv/load/date=2026-02-01/000500.s0000000002-001.v1.csv": loadHeader + "2026-02-01T00:05:00.000Z,n1,,,,3\n",
		"csv/load/date=2026-02-01/000500.s0000000002-002.v1.csv": "time,node,instance,job_id,offset_us,value,extra\n" +
			"2026-02-01T00:05:01.000Z,n1,'=1+1,7,15,,9\n2026-02-01T00:05:02.000Z,n1,,,,5,\n",
	})
}

func TestCSVGoesOnWhenFileIsTaken(t *testing.T) {
	for name, take := range map[string]func(d disk.Dir) error{
		"moved":     func(d disk.Dir) error { return d.Rename(firstCSV, "elsewhere") },
		"truncated": func(d disk.Dir) error { return disk.WriteFile(d, firstCSV, nil) },
	} {
		for _, crash := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				d, p := disktest.New(), producer("n1", "a", 0)
				w := mustOpen(t, d, slowConfig(CSV))
				put(t, w, p, tick(1, 1))
				waitForCSV(t, d, ",1\n")
				check(t, take(d))
				put(t, w, p, tick(2, 2))
				waitForCSV(t, d, ",2\n")
				if crash {
					d = abandon(w, d)
					w = mustOpen(t, d, slowConfig(CSV))
				}
				put(t, w, p, tick(3, 3))
				check(t, closeWriter(w))
				wantFiles(t, d.Files("csv/"), map[string]string{
					strings.Replace(firstCSV, ".v1", "+1.v1", 1): loadHeader + "2026-02-01T00:00:02.000Z,n1,,,,2\n2026-02-01T00:00:03.000Z,n1,,,,3\n",
				})
			})
		}
	}
}
