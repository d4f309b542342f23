package jobindex

// This file decides whether a run table was made from the log that an Index reads.

import (
	"hash/crc32"
	"io"
	"slices"

	"strobe/metric"
	"strobe/store/internal/runtable"
)

// runTableVersion must change with the table's format, and with each correction that changes how records become runs.
const runTableVersion = 1

func (x *Index) basis() runtable.Basis {
	b := runtable.Basis{Version: runTableVersion, Cluster: x.cluster, NodeNames: x.Names.Digest()}
	if len(x.log.files) > 0 {
		b.LogStart = x.log.files[0].first
	}
	return b
}

// runCatalog returns nil unless there is a table that was made from this log, and from no more of it.
func (x *Index) runCatalog() *runtable.Catalog {
	if x.log.end() == 0 || x.log.hidden != nil {
		return nil
	}
	c, err := runtable.ReadCatalog(x.log.dir)
	if err != nil || c.Basis != x.basis() {
		return nil
	}
	if sum, err := x.log.checksumBefore(c.Through); err != nil || sum != c.LastBytes {
		return nil
	}
	return c
}

// checksumBefore returns that of the last bytes before a position.
func (l *recordLog) checksumBefore(position int64) (uint32, error) {
	const mostBytes = 16 << 10
	i := slices.IndexFunc(l.files, func(f extent) bool { return f.first < position && position <= f.last })
	if i < 0 {
		return 0, io.EOF
	}
	file, err := l.file(l.files[i].name)
	if err != nil {
		return 0, err
	}
	end := position - l.files[i].first
	data := make([]byte, min(end, mostBytes))
	if n, err := file.ReadAt(data, end-int64(len(data))); n < len(data) {
		return 0, err
	}
	return crc32.ChecksumIEEE(data), nil
}

// Expiry is what a call of Expire did. With it, a table of the old log is of use for the new one, while the old files last.
type Expiry struct {
	old Sizes
	// copied is the position in the new log at which the old one's records end.
	copied int64
	// dropped encloses the records that were left out.
	dropped metric.Period
}

// carryOver returns the old log's table as one of x's log, or nil if it had none. It adds to changes what that table lacks.
func (e *Expiry) carryOver(x *Index, changes *tail) *runtable.Catalog {
	old := Open(x.log.dir, e.old, Changes{}, new(Memo), x.cluster)
	defer old.Close()
	old.Names = x.Names
	c := old.runCatalog()
	if c == nil {
		return nil
	}
	old.readTail(changes, c.Through, allTime)
	if len(old.Damaged) > 0 {
		return nil
	}
	changes.ofAnyRun = append(changes.ofAnyRun, widened(e.dropped, furthestEffect))
	c.Through = e.copied
	return c
}
