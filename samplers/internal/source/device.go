package source

import (
	"bytes"
	"os"
	"path/filepath"
)

// uevent returns the KEY=value pairs that describe the sysfs device in dir. It
// is empty if they cannot be read.
func uevent(dir string) map[string]string {
	file := NewFile(filepath.Join(dir, "uevent"))
	defer file.Close()
	data, _ := file.Read()
	pairs := map[string]string{}
	for line := range bytes.Lines(data) {
		if key, value, ok := bytes.Cut(bytes.TrimSpace(line), []byte("=")); ok {
			pairs[string(key)] = string(value)
		}
	}
	return pairs
}

// DeviceName returns the kernel's name, such as a PCI address, for the device
// that a sysfs link leads to. It is empty if a copied tree has lost it.
func DeviceName(link string) string {
	if target, err := os.Readlink(link); err == nil {
		return filepath.Base(target)
	}
	return uevent(link)["PCI_SLOT_NAME"]
}

// SkipWhileSuspended makes m's values null while the device in dir is powered down,
// since reading them would wake it.
func (m *Member) SkipWhileSuspended(dir string) {
	path := filepath.Join(dir, "power/runtime_status")
	if status, err := ReadString(path); err == nil && status != "unsupported" {
		m.Attributes = append([]Attribute{{Path: path, isPowerStatus: true}}, m.Attributes...)
	}
}
