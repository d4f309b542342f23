// Package runtable has the files of the run table: the merged runs of the job log, a file for each day on which
// some began, by columns. The table is derived, and package jobindex decides what of it still holds.
// docs/contributing/formats.md has the format.
package runtable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

const (
	// Directory holds the table, and nothing else.
	Directory   = "jobs/runs"
	catalogName = Directory + "/catalog"
)

var errChecksum = errors.New("its checksum is wrong")

// Catalog lists the table's files. Replacing it commits them.
type Catalog struct {
	Basis Basis `json:"basis"`
	// Through is the position in the log up to which the table has all records.
	Through int64 `json:"through"`
	// LastBytes is a checksum of the log's bytes before Through. It tells a log that was restored and has grown again.
	LastBytes uint32 `json:"last_bytes"`
	// Figures is the version of the rules by which those were worked out.
	Figures string `json:"figures"`
	// Days is sorted.
	Days []Day `json:"days"`
}

// Basis is what runs depend on besides their records.
type Basis struct {
	// Version is that of the format, and of the rules that merge records.
	Version int `json:"version"`
	// LogStart is the log's first position, which each rewrite changes.
	LogStart int64  `json:"log_start"`
	Cluster  string `json:"cluster"`
	// NodeNames is their digest.
	NodeNames string `json:"node_names"`
}

// Day describes the file of the runs that began on a day.
type Day struct {
	Day journal.Day `json:"day"`
	// End is the latest end of a run, in microseconds, which are quicker to parse than a date.
	End  int64 `json:"end"`
	Rows int   `json:"rows"`
	// HeaderBytes and HeaderCRC are of the list of columns, which has the checksum of each.
	HeaderBytes int    `json:"header_bytes"`
	HeaderCRC   uint32 `json:"header_crc"`
	// Unsettled has the IDs of the jobs whose rows must not be used.
	Unsettled []string `json:"unsettled,omitempty"`
}

// Period returns the time from the day's start to the end of its last run.
func (d *Day) Period() metric.Period {
	return metric.Period{From: d.Day.Start(), To: metric.Time(d.End)}
}

// name differs with the content, so that a new file leaves the committed one whole.
func (d *Day) name() string {
	return fmt.Sprintf("%s/%s.%08x.runs", Directory, d.Day.Start().UTC().Format("2006-01-02"), d.HeaderCRC)
}

// ReadCatalog returns an error that matches fs.ErrNotExist if there is no table.
func ReadCatalog(dir disk.Dir) (*Catalog, error) {
	data, err := disk.ReadFile(dir, catalogName)
	if err != nil {
		return nil, err
	}
	sum, text, _ := bytes.Cut(data, []byte(" "))
	if string(sum) != fmt.Sprintf("%08x", checksum(text)) {
		return nil, errChecksum
	}
	c := &Catalog{}
	return c, json.Unmarshal(text, c)
}

// Commit saves the catalog, and removes the files that it does not list.
func (c *Catalog) Commit(dir disk.Dir) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if err := disk.Replace(dir, catalogName, fmt.Appendf(nil, "%08x %s", checksum(text), text)); err != nil {
		return err
	}
	listed := map[string]bool{catalogName: true}
	for i := range c.Days {
		listed[c.Days[i].name()] = true
	}
	names, err := dir.List(Directory)
	for _, name := range names {
		if !listed[path.Join(Directory, name)] {
			err = errors.Join(err, dir.Remove(path.Join(Directory, name)))
		}
	}
	return err
}

// Remove removes the table, if there is one.
func Remove(dir disk.Dir) error {
	if names, err := dir.List(Directory); err == nil && len(names) == 0 {
		return nil // which saves a sync
	}
	return dir.Remove(Directory)
}

// Verify reads all of the table, and returns what is wrong with its files, by their names.
func Verify(dir disk.Dir) map[string]error {
	c, err := ReadCatalog(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return map[string]error{catalogName: err}
	}
	faults := map[string]error{}
	for i := range c.Days {
		// A file that is gone has been replaced meanwhile, or else is made again.
		if err := c.Days[i].Verify(dir); disk.IgnoreNotExist(err) != nil {
			faults[c.Days[i].name()] = err
		}
	}
	return faults
}

func checksum(data []byte) uint32 { return crc32.ChecksumIEEE(data) }
