package source

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"strobe/internal/disk"
)

// EntryNames returns the sorted names in a directory, whatever their type:
// what is a link in sysfs is a directory in a copy of it. A directory that is
// not there has none.
func EntryNames(dir string) ([]string, error) {
	names, err := disk.OS(dir).List(".")
	return names, UnlessMissing(err)
}

// UnlessMissing returns err, or nil if it only says that a path leads to nothing.
func UnlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// Exists reports whether path leads to a file that is in our sight.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ShortestFirst orders names so that cpu9 comes before cpu10.
func ShortestFirst(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// DeviceName returns the kernel's name, such as a PCI address, for the device
// that a sysfs link leads to. It is empty if a copied tree has lost it.
func DeviceName(link string) string {
	if target, err := os.Readlink(link); err == nil {
		return filepath.Base(target)
	}
	uevent := NewFile(filepath.Join(link, "uevent"))
	defer uevent.Close()
	data, _ := uevent.Read()
	_, rest, _ := bytes.Cut(data, []byte("PCI_SLOT_NAME="))
	address, _ := NextLine(rest)
	return string(bytes.TrimSpace(address))
}
