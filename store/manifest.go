package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
)

const (
	formatVersion = 1

	manifestName  = "manifest.json"
	positionsName = "state/positions.json"
	lockName      = "lock"
)

// ErrNoStore matches the error for a directory that has no manifest.
var ErrNoStore = errors.New("holds no Strobe store")

// manifest is the store's commit point. Replacing it moves a segment's rows
// from the journal to Parquet, for all readers at once.
type manifest struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Cluster is the first one that a node named. Jobs that name none belong to it.
	Cluster string   `json:"cluster,omitempty"`
	Formats []Format `json:"formats"`
	// SetFormats has those of the sets that differ.
	SetFormats map[string][]Format `json:"set_formats,omitempty"`
	// Archived is the last segment that the rest of the manifest accounts for.
	Archived uint64 `json:"archived"`
	// Kept are the archived segments with sets that have no Parquet, and so stay.
	Kept     []keptSegment             `json:"kept,omitempty"`
	Sets     map[string]*metric.Schema `json:"sets"`
	JobFiles jobindex.Sizes            `json:"job_files"`
	Running  []metric.Span             `json:"running,omitempty"`
}

type keptSegment struct {
	Number uint64 `json:"number"`
	// The rest describes the rows that are in no Parquet file.
	Sets []string      `json:"sets"`
	Days []journal.Day `json:"days"`
	From metric.Time   `json:"from"`
	To   metric.Time   `json:"to"`
	// Interval is their longest.
	Interval time.Duration `json:"interval_ns"`
	// Archived is when that was done, so that rows from the future cannot keep the segment for ever.
	Archived metric.Time `json:"archived"`
}

func readManifest(dir disk.Dir) (*manifest, error) {
	data, err := manifestBytes(dir)
	if err != nil {
		return nil, err
	}
	return parseManifest(dir, data)
}

func manifestBytes(dir disk.Dir) ([]byte, error) {
	data, err := disk.ReadFile(dir, manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w: it has no %s", dir.Path("."), ErrNoStore, manifestName)
	}
	return data, err
}

func parseManifest(dir disk.Dir, data []byte) (*manifest, error) {
	m := &manifest{}
	err := json.Unmarshal(data, m)
	if err != nil {
		// A later format may change all but the version.
		var version struct {
			Format int `json:"format"`
		}
		_ = json.Unmarshal(data, &version) // the first error says more
		m.Format = version.Format
	}
	if m.Format > formatVersion {
		return nil, fmt.Errorf("the store in %s has format %d, which is newer than the %d that this version of Strobe knows; upgrade Strobe",
			dir.Path("."), m.Format, formatVersion)
	} else if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", dir.Path(manifestName), err)
	}
	if m.Format < 1 || m.ID == "" || m.Sets == nil || m.JobFiles == nil || len(m.Formats) == 0 ||
		slices.Contains(slices.Collect(maps.Values(m.Sets)), nil) {
		return nil, fmt.Errorf("%s is not the manifest of a Strobe store", dir.Path(manifestName))
	}
	return m, nil
}

// manifestOrNew returns the manifest, or one for a new store if dir holds
// nothing that a store would take for its own. It writes nothing.
func manifestOrNew(dir disk.Dir) (m *manifest, isNew bool, err error) {
	// The manifest is read last: another process may be making the store, and writes that first.
	used := ""
	for _, name := range ownDirectories() {
		if entries, err := dir.List(name); err != nil {
			return nil, false, err
		} else if len(entries) > 0 {
			used = name
			break
		}
	}
	m, err = readManifest(dir)
	if !errors.Is(err, ErrNoStore) {
		return m, false, err
	}
	if used != "" {
		return nil, false, fmt.Errorf("%s has files in %s/ but no %s; restore that from a backup, or choose another directory",
			dir.Path("."), used, manifestName)
	}
	return &manifest{
		Format: formatVersion, ID: rand.Text(), Formats: []Format{Parquet},
		Sets: map[string]*metric.Schema{}, JobFiles: jobindex.Sizes{},
	}, true, nil
}

func ownDirectories() []string {
	return []string{"journal", "parquet", "rollups", parquetfile.RetiredDir, "csv", "jobs", "state", incomingDir}
}

// writes reports whether any set may be written in a format.
func (m *manifest) writes(format Format) bool {
	for _, formats := range m.SetFormats {
		if slices.Contains(formats, format) {
			return true
		}
	}
	return slices.Contains(m.Formats, format)
}

func (m *manifest) setWrites(set string, format Format) bool {
	formats, differs := m.SetFormats[set]
	if !differs {
		formats = m.Formats
	}
	return slices.Contains(formats, format)
}

// learn adds what a segment says of the store's sets and cluster.
func (m *manifest) learn(segment *journal.Segment) {
	for _, schema := range segment.Schemas {
		m.Sets[schema.Set] = m.Sets[schema.Set].Union(schema)
	}
	for i := 0; i < len(segment.Positions) && m.Cluster == ""; i++ {
		m.Cluster = segment.Positions[i].Cluster
	}
}

func readPositions(dir disk.Dir) (positions []journal.Position, err error) {
	if err = disk.ReadJSON(dir, positionsName, &positions); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return positions, err
}

// readSegment returns a segment, and the length of an unfinished record at its
// end. Only the last segment may have one.
func readSegment(dir disk.Dir, number uint64, isLast bool) (segment *journal.Segment, unfinished int64, err error) {
	file, err := dir.Open(journal.Name(number))
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	return parseSegment(dir, number, file, isLast)
}

func parseSegment(dir disk.Dir, number uint64, file disk.File, isLast bool) (segment *journal.Segment, unfinished int64, err error) {
	size, err := file.Size()
	if err != nil {
		return nil, 0, err
	}
	data, err := readRange(file, 0, size)
	if err != nil {
		return nil, 0, err
	}
	segment = &journal.Segment{}
	if unfinished, err = extendSegment(dir, number, segment, data, isLast); err != nil {
		return nil, 0, err
	}
	return segment, unfinished, nil
}

// readRange gives less if the file has been cut short meanwhile.
func readRange(file disk.File, from, to int64) ([]byte, error) {
	data := make([]byte, to-from)
	n, err := file.ReadAt(data, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// extendSegment parses the rest of a segment's file. Its errors are damage.
func extendSegment(dir disk.Dir, number uint64, segment *journal.Segment, data []byte, isLast bool) (unfinished int64, err error) {
	size := segment.Size + int64(len(data))
	if err := segment.Extend(data); err != nil {
		return 0, damaged(dir, number, err)
	}
	unfinished = size - segment.Size
	if unfinished > 0 && !isLast {
		return 0, damaged(dir, number, fmt.Errorf("the record at byte %d is damaged", segment.Size))
	}
	return unfinished, nil
}

func damaged(dir disk.Dir, number uint64, cause error) error {
	return fmt.Errorf("%s: %w; restore the file from a backup, or move it away to go on without its rows",
		dir.Path(journal.Name(number)), cause)
}
