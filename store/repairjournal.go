package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/journal"
	"strobe/store/internal/ledger"
)

// repairJournal leaves a sound segment for each number that is not archived, and for each that queries read.
func (r *repairer) repairJournal() error {
	m, mark := r.manifest, readMark(r.dir)
	numbers, err := journal.List(r.dir)
	if err != nil {
		return err
	}
	for _, kept := range m.Kept {
		numbers = append(numbers, kept.Number)
	}
	for number := m.Archived + 1; number <= r.lastSegment; number++ {
		numbers = append(numbers, number)
	}
	slices.Sort(numbers)
	losses := journalLosses{ledger: ledger.New(r.positions.Positions, nil), since: map[string]metric.Time{}, gaps: map[string]metric.Period{}}
	var lossy []damagedSegment
	for _, number := range slices.Compact(numbers) {
		d, err := r.examineSegment(number, mark)
		switch {
		case err != nil:
			return err
		case d.sound != nil && number > m.Archived:
			losses.pass(d.sound.Positions)
		case d.sound != nil:
		case number > m.Archived && mark.importOf(number) != nil:
			r.loseImport(number, mark.importOf(number).Rows)
			lossy = append(lossy, d)
		case number > m.Archived:
			losses.add(d.salvaged)
			lossy = append(lossy, d)
		default:
			if err := r.repairArchivedSegment(d); err != nil {
				return err
			}
		}
	}
	if len(lossy) == 0 {
		return nil
	}
	if losses.any {
		r.loseRows("rows and jobs' records in the journal", losses.finish(mark.At))
	}
	if len(losses.names) == 0 || slices.ContainsFunc(lossy, func(d damagedSegment) bool { return mark.importOf(d.number) != nil }) {
		r.Tell("if an import was among what the journal lost, import its files again")
	}
	r.progress.CSVOverhangs = true
	for _, d := range lossy {
		err := r.change(d.String(), func() error {
			if err := errors.Join(r.keepAside(journal.Name(d.number)), r.unarchive(d)); err != nil {
				return err
			}
			return r.replaceSegment(d.number, d.salvaged.Data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// loseImport gives the gap to all nodes, as an import's may be in no other part of the store.
func (r *repairer) loseImport(number uint64, rows metric.Period) {
	if rows == (metric.Period{}) {
		r.lose("imported jobs' records in %s", journal.Name(number))
		return
	}
	r.loseRows("imported rows and jobs' records in "+journal.Name(number), sameGap(nil, rows.From, rows.To))
}

// damagedSegment has either sound or salvaged.
type damagedSegment struct {
	number   uint64
	missing  bool
	sound    *journal.Segment
	salvaged journal.Salvaged
}

func (d damagedSegment) String() string {
	if d.missing {
		return journal.Name(d.number) + " is missing; going on without it"
	}
	return journal.Name(d.number) + " is damaged or cut short; keeping all that can be read, and setting the file aside"
}

// examineSegment also corrects a segment in which single bytes are wrong.
func (r *repairer) examineSegment(number uint64, mark journalMark) (damagedSegment, error) {
	d, name := damagedSegment{number: number}, journal.Name(number)
	data, err := r.readAround(name)
	d.missing = errors.Is(err, fs.ErrNotExist)
	if err != nil {
		return d, disk.IgnoreNotExist(err)
	}
	least := mark.sizeOf(number)
	if i := r.manifest.findKept(number); i >= 0 {
		least = r.manifest.Kept[i].Size
	}
	parse := func(data []byte) *journal.Segment {
		segment := journal.NewSegment(journal.FileWith(r.dir, number, data))
		if extendSegment(segment, int64(len(data)), number == r.lastSegment) != nil || segment.Size < least || decodeAll(r.ctx, segment) != nil {
			return nil
		}
		return segment
	}
	d.sound = parse(data)
	// Bad bytes at the end are usually a record that a crash left unfinished, and no byte puts that right.
	if d.sound != nil && d.sound.Size == int64(len(data)) {
		return d, nil
	}
	corrected := bytes.Clone(data)
	records := journal.Correct(corrected)
	if whole := parse(corrected); whole != nil && records > 0 {
		d.sound = whole
		return d, r.change(fmt.Sprintf("%s has a wrong byte in %d of its records; correcting it by the checksum, with no loss", name, records), func() error {
			if err := r.keepAside(name); err != nil {
				return err
			}
			return disk.Replace(r.dir, name, corrected)
		})
	}
	if d.sound == nil {
		d.salvaged = journal.Salvage(data)
	}
	return d, r.ctx.Err()
}

// readAround reads a file, and leaves zeros for the blocks that the disk cannot give.
func (r *repairer) readAround(name string) ([]byte, error) {
	const block = 4096
	file, err := r.dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := disk.ReadFrom(file, 0)
	if !isBadSector(err) {
		return data, err
	}
	size, err := file.Size()
	data = make([]byte, size)
	for offset := int64(0); offset < size; offset += block {
		_, _ = file.ReadAt(data[offset:min(offset+block, size)], offset)
	}
	return data, err
}

// replaceSegment also has the mark agree with it.
func (r *repairer) replaceSegment(number uint64, data []byte) error {
	if err := disk.Replace(r.dir, journal.Name(number), data); err != nil {
		return err
	}
	mark := readMark(r.dir)
	if number > mark.last() {
		mark.Store = r.manifest.ID
		mark.advance(number, 0)
	}
	for i := range mark.Segments {
		if mark.Segments[i].Number == number {
			mark.Segments[i].Size = int64(len(data))
		}
	}
	return disk.Replace(r.dir, markName, mark.line())
}

// unarchive sets aside the files that the archive had begun to write from a segment which is about to lose rows,
// since it would write them again under other names. Those of a segment that has lost all are all that is left of it.
func (r *repairer) unarchive(d damagedSegment) error {
	if d.number != r.manifest.Archived+1 || d.missing {
		return nil
	}
	partitions, err := allPartitions(r.dir)
	for _, partition := range partitions {
		files, listErr := partition.List(r.dir)
		err = errors.Join(err, listErr)
		for _, file := range files {
			if err == nil && file.Last == d.number {
				err = r.dropFile(file.Name())
			}
		}
	}
	return err
}

// dropFile takes a file out of the catalog and the store.
func (r *repairer) dropFile(name string) error {
	if err := r.files.Update(r.dir, nil, []string{name}); err != nil {
		return err
	}
	return r.setAside(name)
}

func (m *manifest) findKept(number uint64) int {
	return slices.IndexFunc(m.Kept, func(k keptSegment) bool { return k.Number == number })
}

// repairArchivedSegment takes one that stays for queries of sets with no Parquet, or for an output.
func (r *repairer) repairArchivedSegment(d damagedSegment) error {
	m, name := r.manifest, journal.Name(d.number)
	i := m.findKept(d.number)
	switch {
	case d.missing && !isExpected(r.dir, d.number):
		return nil // it has expired
	case i >= 0:
		kept := &m.Kept[i]
		r.loseRows(fmt.Sprintf("rows for queries of %v", kept.Sets), sameGap(append(r.sendersBetween(kept.From, kept.To), d.salvaged.Names...), kept.From, kept.To))
		kept.Size = int64(len(d.salvaged.Data))
	default:
		r.lose("what an output had yet to get of the damaged part of %s; the store itself has those rows", name)
	}
	return r.change(d.String(), func() error {
		if err := r.keepAside(name); err != nil {
			return err
		}
		if err := r.replaceSegment(d.number, d.salvaged.Data); err != nil || i < 0 {
			return err
		}
		if err := r.files.Update(r.dir, []catalog.Entry{{Name: name}}, nil); err != nil {
			return err
		}
		return r.saveManifest()
	})
}

// journalLosses works out which rows lay in the lost parts of the journal. A node's positions enclose them: its
// last before the loss, and one after it.
type journalLosses struct {
	ledger *ledger.Ledger
	// since has the first tick that may be lost, of each node that has had no position after the loss.
	since map[string]metric.Time
	gaps  map[string]metric.Period
	// any is set once something has been lost, and names are those that rows of the damaged segments came under.
	any   bool
	names []string
}

func (l *journalLosses) add(s journal.Salvaged) {
	l.pass(s.Before)
	l.any, l.names = true, append(l.names, s.Names...)
	// A node that had been silent for long before the others has most likely been taken away.
	const longSilence = 7 * 24 * time.Hour
	var ticks []metric.Time
	for _, node := range l.ledger.Nodes() {
		p, _ := l.ledger.Current(node)
		ticks = append(ticks, p.LastTime)
	}
	slices.Sort(ticks)
	for _, node := range l.ledger.Nodes() {
		p, _ := l.ledger.Current(node)
		if _, open := l.since[node]; !open && ticks[len(ticks)/2].Sub(p.LastTime) < longSilence {
			l.since[node] = min(p.Settled, p.LastTime+1)
		}
	}
	l.pass(s.After)
}

// pass takes positions from a sound part of the journal.
func (l *journalLosses) pass(positions []journal.Position) {
	for _, p := range positions {
		_, hasGap := l.gaps[p.Node]
		from, open := l.since[p.Node]
		if before := l.ledger.Position(p.Producer); l.any && !open && !hasGap {
			from, open = before.Settled, true // it may have begun or come back in the lost part
		}
		if open {
			l.gaps[p.Node] = l.gaps[p.Node].Widen(metric.Period{From: min(from, p.LastTime), To: max(from, p.LastTime)})
		}
		l.ledger.SetPosition(p)
	}
	// A node's later epochs in the same part count too.
	for _, p := range positions {
		delete(l.since, p.Node)
	}
}

// finish returns the gaps. lastSync is when the journal was last written, if that is known.
func (l *journalLosses) finish(lastSync metric.Time) map[string]metric.Period {
	if lastSync == 0 {
		lastSync = metric.TimeOf(time.Now())
	}
	for node, from := range l.since {
		l.gaps[node] = l.gaps[node].Widen(metric.Period{From: from, To: max(from, lastSync)})
	}
	var all metric.Period
	for p := range maps.Values(l.gaps) {
		all = all.Widen(p)
	}
	// Aggregators' own rows, reductions and imports come with no position.
	others := slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return l.gaps[name] != metric.Period{} })
	if len(l.gaps) == 0 {
		return sameGap(others, 0, lastSync)
	} else if len(others) > 0 {
		maps.Copy(l.gaps, sameGap(others, all.From, all.To))
	}
	return l.gaps
}
