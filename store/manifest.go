package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/damage"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/statefile"
)

const (
	manifestName  = "manifest.json"
	positionsName = "state/positions.json"
	lockName      = "lock"
)

// ErrNoStore matches the error for a directory that has neither a manifest nor data.
var ErrNoStore = errors.New("holds no Strobe store")

var errNewerFormat = errors.New("the store's format is too new")

// manifest is the store's commit point. Replacing it moves a segment's rows
// from the journal to Parquet, for all readers at once.
type manifest struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Cluster is the first one that a node named. Jobs that name none belong to it.
	Cluster string   `json:"cluster,omitempty"`
	Formats []Format `json:"formats"`
	// SetFormats has the formats of the sets that differ.
	SetFormats map[string][]Format `json:"set_formats,omitempty"`
	// Archived is the last segment that the rest of the manifest accounts for.
	Archived uint64 `json:"archived"`
	// Kept are the archived segments with sets that have no Parquet, and so stay.
	Kept []keptSegment             `json:"kept,omitempty"`
	Sets map[string]*metric.Schema `json:"sets"`
	// Added says who has added the columns of Sets, so that a restart gives no node a new allowance.
	Added    addedColumns   `json:"added_columns,omitempty"`
	JobFiles jobindex.Sizes `json:"job_files"`
	Imported imports        `json:"imported,omitempty"`
	Late     imports        `json:"late,omitempty"`
	// Running comes last, so that parseManifest finds it.
	Running runningSpans `json:"running,omitempty"`

	// text is the file as it was read.
	text []byte
}

type keptSegment struct {
	Number uint64 `json:"number"`
	// Size is 0 if the first release kept the segment.
	Size int64 `json:"size,omitempty"`
	// The rest describes the rows that are in no Parquet file.
	Sets []string      `json:"sets"`
	Days []journal.Day `json:"days"`
	From metric.Time   `json:"from"`
	To   metric.Time   `json:"to"`
	// Interval is their longest.
	Interval time.Duration `json:"interval_ns"`
	// Archived is when the segment was archived. Its age counts from then at the latest, so that rows
	// dated in the future cannot keep it for ever.
	Archived metric.Time `json:"archived"`
	// Imported is set for an import's segment, or one with late rows, whose age counts from Archived.
	Imported bool `json:"imported,omitempty"`
}

func readManifest(dir disk.Dir) (*manifest, error) {
	data, err := manifestBytes(dir)
	if err != nil {
		return nil, err
	}
	return parseManifest(dir, data)
}

func manifestBytes(dir disk.Dir) ([]byte, error) { return rereadManifest(dir, nil) }

// rereadManifest takes the bytes of a sound manifest from earlier, or nil.
func rereadManifest(dir disk.Dir, earlier []byte) ([]byte, error) {
	data, err := statefile.Reread(dir, manifestName, earlier)
	if data != nil && err != nil {
		// What is wrong within the file says more than its age does.
		_, parseErr := parseManifest(dir, data)
		return nil, cmp.Or(parseErr, err)
	}
	if errors.Is(err, syscall.EISDIR) {
		return nil, damage.Errorf(dir, "%s", misplaced{dir.Path(manifestName), true})
	}
	if data != nil || err != nil && !damage.Is(err) || disk.IsNotDirectory(err) {
		return data, err
	}
	used, err := usedDirectory(dir)
	if err != nil {
		return nil, err
	} else if used == "" {
		return nil, fmt.Errorf("%s %w: it has no %s", dir.Path("."), ErrNoStore, manifestName)
	}
	// Another process may be making the store, and writes the manifest first.
	data, err = disk.ReadFile(dir, manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damage.Errorf(dir, "%s has files in %s/ but no %s", dir.Path("."), used, manifestName)
	}
	return data, err
}

// usedDirectory returns one of the store's own that has something in it, or "".
func usedDirectory(dir disk.Dir) (_ string, notDirectory error) {
	for _, name := range ownDirectories() {
		entries, err := dir.List(name)
		if disk.IsNotDirectory(err) {
			notDirectory = err
		} else if err != nil || len(entries) > 0 {
			return name, err
		}
	}
	return "", notDirectory
}

// parseManifest takes Running as it is, if the file has a checksum and passes it.
func parseManifest(dir disk.Dir, data []byte) (*manifest, error) {
	// No other member that can be the last is an array. If the key is found within another member, the rest fails to parse.
	rest, spans, found := bytes.Cut(statefile.Members(data), []byte(`,"running":`))
	if found && bytes.HasSuffix(spans, []byte("]")) {
		if m, err := decodeManifest(dir, append(slices.Clip(rest), '}')); err == nil {
			m.text, m.Running = data, spans
			return m, nil
		}
	}
	return decodeManifest(dir, data)
}

func decodeManifest(dir disk.Dir, data []byte) (*manifest, error) {
	m := &manifest{text: data}
	err := statefile.Parse(dir, manifestName, data, m)
	if err != nil {
		// A later format may change all but the version.
		var version struct {
			Format int `json:"format"`
		}
		_ = json.Unmarshal(data, &version) // the first error says more
		m.Format = version.Format
	}
	if m.Format > formatVersion {
		return nil, Errorf(errNewerFormat, "the store in %s has format %d, which is newer than the %d that this version of Strobe knows; upgrade Strobe",
			dir.Path("."), m.Format, formatVersion)
	} else if err != nil {
		return nil, err
	}
	if m.Format < firstFormat || m.ID == "" || m.Sets == nil || m.JobFiles == nil || len(m.Formats) == 0 ||
		slices.Contains(slices.Collect(maps.Values(m.Sets)), nil) {
		return nil, damage.Errorf(dir, "%s is not the manifest of a Strobe store", dir.Path(manifestName))
	}
	return m, nil
}

// manifestOrNew returns the manifest, or one for a new store if dir holds
// nothing that a store would take for its own. It writes nothing.
func manifestOrNew(dir disk.Dir) (m *manifest, isNew bool, err error) {
	m, err = readManifest(dir)
	if !errors.Is(err, ErrNoStore) {
		return m, false, err
	}
	return newManifest(), true, nil
}

func newManifest() *manifest {
	return &manifest{
		Format: formatVersion, ID: rand.Text(), Formats: []Format{Parquet},
		Sets: map[string]*metric.Schema{}, JobFiles: jobindex.Sizes{},
	}
}

func ownDirectories() []string {
	return []string{"journal", "parquet", "rollups", parquetfile.RetiredDir, "csv", "jobs", "state", statefile.SpareDir, incomingDir}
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

// learn adds what a segment says of the store's sets, imports and cluster.
func (m *manifest) learn(segment *journal.Segment) {
	m.Imported = m.Imported.withSegment(segment)
	m.Late = m.Late.withLate(segment)
	for _, schema := range segment.Schemas {
		m.Sets[schema.Set] = m.Sets[schema.Set].Union(schema)
	}
	m.Cluster = cmp.Or(m.Cluster, segment.Cluster)
}
