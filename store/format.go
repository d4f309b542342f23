package store

import (
	"bytes"
	"errors"

	"strobe/internal/disk"
	"strobe/store/internal/statefile"
)

// formatVersion is the format that is written. All that firstFormat has is valid in it too, so an upgrade changes only
// the number. That makes the first release refuse the store, where it would take what is new for damage.
const firstFormat, formatVersion = 1, 2

func (m *manifest) save(dir disk.Dir) error {
	m.Format = formatVersion
	return statefile.Save(dir, manifestName, m)
}

// upgradeFormat must come before anything else is written to a store, whose lock must be held.
func upgradeFormat(dir disk.Dir, m *manifest) error {
	if m.Format == formatVersion {
		return nil
	}
	err := m.save(dir)
	if err == nil {
		return nil
	}
	// A full disk must not keep the root from starting, since it is the root that makes room.
	saved, readErr := readManifest(dir)
	if readErr == nil && (saved.Format == formatVersion || upgradeInPlace(dir, saved.text)) {
		return nil
	}
	return err
}

// upgradeInPlace changes the one digit, which takes no room and cannot be torn. Only a manifest with no checksum allows that.
func upgradeInPlace(dir disk.Dir, text []byte) (done bool) {
	const before = `{"format":`
	if !bytes.HasPrefix(text, []byte(before)) || statefile.HasChecksum(text) {
		return false
	}
	file, err := dir.Create(manifestName)
	if err != nil {
		return false
	}
	_, err = file.WriteAt([]byte{'0' + formatVersion}, int64(len(before)))
	return errors.Join(err, file.Sync(), file.Close()) == nil
}
