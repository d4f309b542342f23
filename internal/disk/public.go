package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakePublicDir is os.MkdirAll for a directory that every user must be able to
// enter, whatever the umask. Those that exist keep their modes.
func MakePublicDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := MakePublicDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}
