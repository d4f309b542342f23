package store

import (
	"strobe/internal/disk"
	"strobe/metric"
)

const watermarksName = "state/upkeep.json"

// watermarks record how far compaction and expiry have come. The compactor writes them, and readers use them
// to choose files. They have a file of their own, so that the compactor and the archive never wait for each other.
//
// For example, with 16 archived segments and no roll-ups yet:
//
//	step                                      Rolled  Target  Purged  parquet/    retired/    rollups/
//	the archive wrote a file per segment      0       0       0       s1 ... s16
//	the compactor saves its target            0       16      0       s1 ... s16
//	it merges the files and rolls them up     0       16      0       s1-16       s1 ... s16  s1-16
//	it commits the roll-ups                   16      16      0       s1-16       s1 ... s16  s1-16
//	15 minutes later it purges retired/       16      16      16      s1-16                   s1-16
//
// Until the commit, readers ignore the new roll-up files, and a crash only means writing the same files again.
// A Reader that was opened when segment 12 was the last archived one cannot use s1-16, because it has segments
// 13 and later in memory and would count them twice. It reads s1 to s12 from retired/ instead. Once Purged
// is above 12 those may be gone, and its queries fail with errStale rather than return too few rows.
type watermarks struct {
	// Rolled is the last segment whose rows are in the roll-ups. Saving a higher value makes the new roll-up
	// files visible to all readers at once.
	Rolled uint64 `json:"rolled"`
	// Target is the next value of Rolled. It is saved before the work begins, so that the same files are
	// written again after a crash.
	Target uint64 `json:"target"`
	// Purged tells readers which retired files may have been deleted: those that were replaced by a file
	// ending at this segment or earlier.
	Purged uint64 `json:"purged"`
	// Expired has, for raw rows and then each roll-up, the whole hour up to which rows may have been deleted.
	Expired [4]metric.Time `json:"expired"`
	// Busy is set while a merged file may exist beside its inputs, so that the next start retires those at once.
	Busy bool `json:"busy,omitempty"`
}

// readWatermarks returns zeros for a store that has never been compacted.
func readWatermarks(dir disk.Dir) (m watermarks, err error) {
	err = disk.ReadState(dir, watermarksName, &m)
	return m, err
}
