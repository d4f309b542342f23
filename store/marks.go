package store

import (
	"errors"
	"io/fs"

	"strobe/internal/disk"
	"strobe/metric"
)

const marksName = "state/upkeep.json"

// marks say how far compaction and expiry have come. They are apart from the
// manifest so that neither holds up the archive.
type marks struct {
	// Rolled is the last segment whose rows are in roll-ups. Replacing the marks
	// with a higher one commits these, for all readers at once.
	Rolled uint64 `json:"rolled"`
	// Target is what Rolled will be next. It is fixed beforehand, so that the
	// same files are written again after a crash.
	Target uint64 `json:"target"`
	// Purged is what Rolled was when the last file to leave retired/ came there.
	Purged uint64 `json:"purged"`
	// Expired has, for raw rows and each roll-up, the whole hour up to which rows may be gone.
	Expired [4]metric.Time `json:"expired"`
	// Busy is set while a file may lie beside those that it replaces.
	Busy bool `json:"busy,omitempty"`
}

func readMarks(dir disk.Dir) (m marks, err error) {
	if err = disk.ReadJSON(dir, marksName, &m); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return m, err
}
