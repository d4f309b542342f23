package store

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/jobindex"
	"strobe/store/internal/journal"
)

// latestSegments is how many are usually live at most. More are waiting only while the archive is behind, as after an import.
const latestSegments = 3

// segmentsHeldOpen is how many of the oldest segments are kept open beside the latest, so that a running query survives their removal.
const segmentsHeldOpen = 64

// watcherIdleLimit is how long a Watcher that is not used keeps the live segments open.
const watcherIdleLimit = 30 * time.Second

// Watcher gives up-to-date Readers of one store, for a program that keeps
// running. While it is in use, it parses each byte of the journal at most once. It keeps no rows in memory,
// and is safe for concurrent use.
type Watcher struct {
	dir disk.Dir
	// isWriters is set in the Writer's own, which makes the segments' directories and so uses none.
	isWriters bool
	// idleLimit is 0 in one that is used once, and in the Writer's, which is told what has been archived.
	idleLimit time.Duration

	mu       sync.Mutex
	idle     *time.Timer
	manifest *manifest
	rolled   uint64
	polled   metric.Time
	tails    map[uint64]*tail
	memo     *manifestMemo
	// names are those of the latest Readers, since the manifest or the nodeFiles last changed.
	names     *latest[*NodeNames]
	nodeFiles nodeFiles
	endedJobs jobindex.Ended
	// fault says that the journal lacks something, or that a repair is unfinished.
	fault error
	// last is nil if something has changed since it was made.
	last *Reader
}

// Watch returns a Watcher of the store in dir, which need not exist yet.
func Watch(dir string) *Watcher { return &Watcher{dir: disk.OS(dir), idleLimit: watcherIdleLimit} }

// Reader returns the store as it is now.
func (w *Watcher) Reader() (*Reader, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.restartIdleTimer()
	if _, err := w.readManifest(); err != nil {
		return nil, err
	}
	if polled := readPolled(w.dir); polled != w.polled {
		w.polled, w.last = polled, nil
	}
	for confirming := false; ; {
		mark := readMark(w.dir)
		live, journalErr := w.readJournal()
		fault := cmp.Or(checkNoRepair(w.dir), checkJournal(w.dir, w.manifest, mark, 0, w.soundSizes()))
		// A store of the first release has no mark to show that its manifest is an old one.
		if fault == nil && mark.Store == "" && len(live) == 0 {
			fault = jobindex.CheckNotNewer(w.dir, w.manifest.JobFiles)
		}
		// A segment is removed only after the manifest has moved past it. So if
		// the manifest is unchanged, the listing has missed no segment.
		if moved, err := w.readManifest(); err != nil {
			return nil, err
		} else if moved {
			continue
		}
		if w.rolled > w.manifest.Archived {
			return nil, errOlder(w.dir, manifestName)
		}
		if journalErr != nil {
			w.tails, w.last = nil, nil
			return nil, journalErr
		}
		// A listing may miss one of the segments that an import adds meanwhile.
		if fault != nil && !confirming {
			confirming = true
			continue
		}
		if fault != nil || w.fault != nil {
			w.fault, w.last = fault, nil
		}
		if w.nodeFiles.refresh(w.dir) {
			w.names, w.last = new(latest[*NodeNames]), nil
		}
		if w.last == nil {
			w.last = w.newReader(live)
		}
		return w.last, nil
	}
}

func (w *Watcher) restartIdleTimer() {
	switch {
	case w.idleLimit == 0:
	case w.idle == nil:
		w.idle = time.AfterFunc(w.idleLimit, w.dropLive)
	default:
		w.idle.Reset(w.idleLimit)
	}
}

// dropLive lets go of the live segments, whose files would otherwise keep their room on the disk, and the names
// in them, after the archive has removed them. Each is closed when the last Reader that has it is collected.
func (w *Watcher) dropLive() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tails = nil
	w.dropManifest()
}

// dropManifest lets go of all that Readers share, since that refers to the segments it was worked out from.
func (w *Watcher) dropManifest() { w.manifest, w.memo, w.names, w.last = nil, nil, nil, nil }

func (w *Watcher) soundSizes() map[uint64]int64 {
	sizes := map[uint64]int64{}
	for number, t := range w.tails {
		sizes[number] = t.growing.Size
	}
	return sizes
}

// finished returns a segment that has ended. Its tail, if there is one, saves parsing it again.
func (w *Watcher) finished(number uint64) (*journal.Segment, error) {
	w.mu.Lock()
	if t := w.tails[number]; t != nil && t.read(false, false) == nil && t.damage == nil {
		defer w.mu.Unlock()
		return t.growing, nil
	}
	w.mu.Unlock()
	return readSegment(w.dir, number, false)
}

// directory reads on in the segment that is being written, and returns its directory in the memory of spare.
func (w *Watcher) directory(number uint64, spare []byte) ([]byte, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tailOf(number)
	if err := t.read(true, false); err != nil || t.damage != nil {
		return nil, cmp.Or(err, t.damage)
	}
	if w.tails == nil {
		w.tails = map[uint64]*tail{}
	}
	w.tails[number] = t
	return t.growing.Directory(spare), nil
}

// drop lets go of the segments up to one, which has been archived, without waiting for the next call of Reader.
func (w *Watcher) drop(through uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.tails, func(number uint64, _ *tail) bool { return number <= through })
	if w.manifest != nil && w.manifest.Archived < through {
		w.dropManifest()
	}
}

func (w *Watcher) tailOf(number uint64) *tail {
	if t := w.tails[number]; t != nil {
		return t
	}
	return &tail{dir: w.dir, number: number, fromStart: w.isWriters}
}

func (w *Watcher) readManifest() (moved bool, err error) {
	// The watermarks are read first, so that they are not ahead. A scan reports their damage.
	watermarks, _ := readWatermarks(w.dir)
	var earlier []byte
	if w.manifest != nil {
		earlier = w.manifest.text
	}
	text, err := rereadManifest(w.dir, earlier)
	if err != nil {
		return false, err
	}
	if watermarks.Rolled != w.rolled {
		w.rolled, w.last = watermarks.Rolled, nil
	}
	if w.manifest != nil && bytes.Equal(text, w.manifest.text) {
		return false, nil
	}
	m, err := parseManifest(w.dir, text)
	if err != nil {
		return false, err
	}
	if w.manifest != nil && (m.ID != w.manifest.ID || m.Archived < w.manifest.Archived) {
		w.tails = nil // another store, or a backup, has taken its place
	}
	w.manifest, w.last = m, nil
	w.memo, w.names = newManifestMemo(w.dir, m), new(latest[*NodeNames])
	return true, nil
}

func (w *Watcher) readJournal() (live []*journal.Segment, err error) {
	numbers, err := journal.List(w.dir)
	if err != nil {
		return nil, err
	}
	tails := map[uint64]*tail{}
	for i, number := range numbers {
		if number <= w.manifest.Archived {
			continue
		}
		t := w.tailOf(number)
		hold := len(live) < segmentsHeldOpen || i >= len(numbers)-latestSegments
		if err := t.read(i == len(numbers)-1, hold); err != nil {
			w.tails = nil
			return nil, err
		}
		tails[number], live = t, append(live, t.snapshot())
		if t.damage != nil {
			w.last = nil
		}
	}
	w.tails = tails
	if w.last != nil && !slices.Equal(w.last.live, live) {
		w.last = nil
	}
	return live, nil
}

func (w *Watcher) newReader(live []*journal.Segment) *Reader {
	m := *w.manifest
	m.Sets = maps.Clone(m.Sets)
	r := &Reader{dir: w.dir, manifest: &m, memo: w.memo, live: live, rolled: w.rolled, polled: w.polled, endedJobs: &w.endedJobs}
	for _, number := range slices.Sorted(maps.Keys(w.tails)) {
		if err := w.tails[number].damage; err != nil {
			r.damage = append(r.damage, err)
		}
	}
	if w.fault != nil && len(r.damage) == 0 {
		r.damage = append(r.damage, w.fault)
	}
	if err := w.nodeFiles.damage; err != nil {
		r.damage = append(r.damage, err)
	}
	for _, segment := range live {
		m.learn(segment)
	}
	r.useNodeNames(w.nodeFiles, w.names)
	r.jobs = sync.OnceValue(r.readLiveJobs)
	return r
}
