package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"path"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/internal/hostlist"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/csvlog"
	"strobe/store/internal/journal"
	"strobe/store/internal/nodenames"
	"strobe/store/internal/parquetfile"
)

// asideDir keeps what repairs have taken out of the store, in a directory for each. Nothing reads or deletes it.
const asideDir = "damaged"

// RepairOptions are those of Repair.
type RepairOptions struct {
	// DryRun has it tell what it would do, and change nothing.
	DryRun bool
	// Sums is that of Config.
	Sums func(*metric.Schema) Summer
	// Tell is given a sentence for each fault and what is done about it, before that is done, and for each loss.
	Tell func(string)
}

// Repaired sums a repair up.
type Repaired struct {
	// Changes is 0 if the store was sound.
	Changes, Losses int
	// Aside is the directory of the files that were set aside, or "" if there are none.
	Aside string
}

// Repair makes a store sound that no root is running on. It rebuilds what can be derived, keeps what can be read
// of a damaged file, sets the file itself aside, and records a gap for the rows that are lost.
func Repair(ctx context.Context, dir string, options RepairOptions) (Repaired, error) {
	if options.DryRun {
		return repair(ctx, disk.OS(dir), options)
	}
	if err := checkOwner(dir); err != nil {
		return Repaired{}, err
	}
	writable, _ := writableDir(dir)
	return repair(ctx, writable, options)
}

// repairer is one call of Repair. Each step looks at the store as the earlier ones have left it, and can be repeated
// after a kill. A loss is saved in the progress file before the damage that shows it is removed.
type repairer struct {
	RepairOptions
	Repaired
	ctx   context.Context
	dir   disk.Dir
	files catalog.Writer
	// standIns is how a dry run sees its own changes to the state. It gives the file to read for another, or "" for none.
	standIns map[string]string

	progress   repairProgress
	manifest   *manifest
	positions  savedPositions
	watermarks watermarks
	// lastSegment is the last that any part of the store knows of.
	lastSegment uint64
	// lostRaw are the files whose rows this repair has found lost.
	lostRaw    []parquetfile.Info
	isUpgraded bool
	// nodes is read when it is first needed.
	nodes nodenames.Inventory
}

// repairProgress is the content of repairName.
type repairProgress struct {
	Began time.Time `json:"began"`
	// Gaps are by node. Each period includes its start and not its end.
	Gaps map[string][]metric.Period `json:"gaps"`
	// GapSegment is the segment that they are written to, once one has been chosen.
	GapSegment uint64 `json:"gap_segment,omitempty"`
	// RebuildingJobs means that files in jobs/ which the manifest lacks are this repair's.
	RebuildingJobs bool `json:"rebuilding_jobs,omitempty"`
	// StateLost means that state/ had gone as a whole, with its list of merge states.
	StateLost bool `json:"state_lost,omitempty"`
	// CSVOverhangs means that CSV may have rows of a segment which has been changed since.
	CSVOverhangs bool `json:"csv_overhangs,omitempty"`
}

func repair(ctx context.Context, dir disk.Dir, options RepairOptions) (_ Repaired, err error) {
	if _, err := readManifest(dir); errors.Is(err, ErrNoStore) || errors.Is(err, errNewerFormat) || disk.IsNotDirectory(err) {
		return Repaired{}, err
	}
	r := &repairer{RepairOptions: options, ctx: ctx, dir: dir, standIns: map[string]string{}}
	r.progress = repairProgress{Began: time.Now().UTC(), Gaps: map[string][]metric.Period{}}
	if r.DryRun {
		r.dir = standInDir{dir, r.standIns}
	}
	// No root can hold a lock that is a directory.
	badLock := slices.DeleteFunc(findMisplaced(dir, false), func(m misplaced) bool { return m.name != lockName })
	if err := r.setMisplacedAside(badLock); err != nil {
		return Repaired{}, err
	}
	// A dry run must not make the lock file, and no root can hold one that does not exist.
	if exists, _ := disk.Exists(r.dir, lockName); exists || !options.DryRun {
		unlock, lockErr := dir.Lock(lockName)
		if errors.Is(lockErr, disk.ErrLocked) {
			return Repaired{}, fmt.Errorf("the store in %s is in use (%w); stop its root first", dir.Path("."), lockErr)
		} else if lockErr != nil {
			return Repaired{}, lockErr
		}
		defer func() { err = errors.Join(err, unlock()) }()
	}
	// The manifest comes before all that is checked against it, and raw rows before what is made from them.
	for _, step := range []func() error{
		r.repairMisplaced, r.resume, r.repairState, r.repairManifest, r.repairJournal, r.repairPositions, r.repairJobs,
		r.repairRunTable, r.repairWatermarks, r.repairParquet, r.repairMergeStates, r.repairCSV, r.finish,
	} {
		if err := errors.Join(step(), ctx.Err()); err != nil {
			return r.Repaired, err
		}
	}
	return r.Repaired, nil
}

type standInDir struct {
	disk.Dir
	standIns map[string]string
}

// Open implements disk.Dir.
func (d standInDir) Open(name string) (disk.File, error) {
	if d.isGone(name) {
		return nil, &fs.PathError{Op: "open", Path: d.Path(name), Err: fs.ErrNotExist}
	}
	return d.Dir.Open(cmp.Or(d.standIns[name], name))
}

// List implements disk.Dir.
func (d standInDir) List(name string) ([]string, error) {
	if d.isGone(name) {
		return nil, nil
	}
	names, err := d.Dir.List(cmp.Or(d.standIns[name], name))
	return slices.DeleteFunc(names, func(entry string) bool { return d.isGone(path.Join(name, entry)) }), err
}

// isGone reports whether a file, or a directory above it, would have been set aside.
func (d standInDir) isGone(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if other, replaced := d.standIns[name]; replaced {
			return other == ""
		}
	}
	return false
}

// resume takes over from a repair that was killed.
func (r *repairer) resume() error {
	exists, err := disk.Exists(r.dir, repairName)
	if !exists {
		return err
	}
	r.Changes++
	r.Tell("an earlier repair did not finish; going on with it")
	var saved repairProgress
	if err := disk.ReadJSON(r.dir, repairName, &saved); err != nil || saved.Gaps == nil {
		r.lose("%s cannot be read, so the gaps that it had found are not recorded", repairName)
		return r.keepAside(repairName)
	}
	r.progress = saved
	return nil
}

// change tells of a change, and makes it unless this is a dry run.
func (r *repairer) change(what string, apply func() error) error {
	r.Changes++
	r.Tell(what)
	if r.DryRun {
		return nil
	}
	if err := r.upgrade(); err != nil {
		return err
	}
	if err := errors.Join(r.ctx.Err(), disk.ReplaceJSON(r.dir, repairName, r.progress)); err != nil {
		return err
	}
	return apply()
}

func (r *repairer) lose(format string, args ...any) {
	r.Losses++
	r.Tell("lost: " + fmt.Sprintf(format, args...))
}

// loseRows notes a gap, from one tick to another, for each node. The next change saves them.
func (r *repairer) loseRows(what string, gaps map[string]metric.Period) {
	var all metric.Period
	for node, p := range gaps {
		r.progress.Gaps[node] = metric.Union(append(r.progress.Gaps[node], metric.Period{From: p.From, To: p.To + 1}))
		all = all.Widen(p)
	}
	r.lose("%s of %.200s, between %s and %s", what, hostlist.Format(slices.Sorted(maps.Keys(gaps))), all.From, all.To)
}

// sameGap returns one period for each of some nodes, or for all nodes if none is known.
func sameGap(nodes []string, from, to metric.Time) map[string]metric.Period {
	if len(nodes) == 0 {
		nodes = []string{metric.AllNodes}
	}
	gaps := map[string]metric.Period{}
	for _, node := range nodes {
		gaps[node] = metric.Period{From: from, To: to}
	}
	return gaps
}

// sendersBetween returns the nodes that may have had archived rows in a period.
func (r *repairer) sendersBetween(from, to metric.Time) (nodes []string) {
	if r.nodes.Senders == nil {
		r.nodes = loadInventory(r.dir, r.manifest, false).whole()
	}
	for name, sender := range r.nodes.Senders {
		if slices.ContainsFunc(slices.Concat(sender.Rows, sender.Unread), func(p metric.Period) bool { return p.From <= to && p.To >= from }) {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

func (r *repairer) asideName(name string) string {
	folder := path.Join(asideDir, r.progress.Began.Format("20060102T150405.000Z"))
	r.Aside = r.dir.Path(folder)
	return path.Join(folder, name)
}

// setAside takes a file out of the store, if it exists.
func (r *repairer) setAside(name string) error {
	exists, err := disk.Exists(r.dir, name)
	if !exists {
		return err
	}
	if err := r.dir.Rename(name, r.asideName(name)); err != nil {
		return err
	}
	return r.dir.RemoveEmpty(path.Dir(name))
}

// keepAside copies a file that is about to be replaced, if it exists and a killed repair has not copied it already.
func (r *repairer) keepAside(name string) error {
	exists, err := disk.Exists(r.dir, name)
	if !exists || r.DryRun {
		return err
	}
	if kept, err := disk.Exists(r.dir, r.asideName(name)); kept || err != nil {
		return err
	}
	return r.copyRanges(name, r.asideName(name), csvlog.Range{End: math.MaxInt64})
}

// copyRanges replaces a file with parts of another, or of itself.
func (r *repairer) copyRanges(from, to string, ranges ...csvlog.Range) error {
	const temporary = "state/repair.part"
	input, err := r.dir.Open(from)
	if err != nil {
		return err
	}
	defer input.Close()
	output, err := r.dir.Create(temporary)
	if err != nil {
		return err
	}
	var parts []io.Reader
	for _, part := range ranges {
		parts = append(parts, io.NewSectionReader(input, part.Start, part.End-part.Start))
	}
	size, err := io.Copy(io.NewOffsetWriter(output, 0), io.MultiReader(parts...))
	if isBadSector(err) && from != to {
		err = nil // what lies past it cannot be kept
	}
	if err := errors.Join(err, output.Truncate(size), output.Sync(), output.Close()); err != nil {
		return err
	}
	return r.dir.Rename(temporary, to)
}

// finish records the gaps, as a segment that the next root archives like any other.
func (r *repairer) finish() error {
	if r.Changes == 0 || r.DryRun {
		return nil
	}
	if err := r.upgrade(); err != nil {
		return err
	}
	if err := errors.Join(completeCatalog(r.dir, &r.files, r.manifest), renewSpares(r.dir)); err != nil {
		return err
	}
	if len(r.progress.Gaps) > 0 {
		if r.progress.GapSegment == 0 {
			r.progress.GapSegment = r.lastSegment + 1
		}
		record, err := r.gapRecord()
		if err == nil {
			err = disk.ReplaceJSON(r.dir, repairName, r.progress)
		}
		if err == nil {
			err = r.replaceSegment(r.progress.GapSegment, record)
		}
		if err != nil {
			return err
		}
	}
	return r.dir.Remove(repairName)
}

func (r *repairer) gapRecord() ([]byte, error) {
	w := Writer{segment: &journal.Encoder{}, log: slog.New(slog.DiscardHandler)}
	for _, node := range slices.Sorted(maps.Keys(r.progress.Gaps)) {
		for _, p := range r.progress.Gaps[node] {
			if err := w.addGaps(node, []metric.Gap{{From: p.From, To: p.To - 1, Reason: metric.GapStoreDamaged}}); err != nil {
				return nil, err
			}
		}
	}
	record, _ := w.segment.TakeRecord(nil)
	return record, nil
}

func (r *repairer) saveManifest() error { return r.manifest.save(r.dir) }

// upgrade leaves a manifest that cannot be read to the steps that mend it.
func (r *repairer) upgrade() error {
	if r.isUpgraded {
		return nil
	}
	m, err := readManifest(r.dir)
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	r.isUpgraded = true
	return upgradeFormat(r.dir, m)
}
