package lease

import (
	"errors"
	"fmt"
	"io/fs"

	"strobe/internal/disk"
)

// record is the content of either file. The zero record stands for none.
type record struct {
	count    uint64
	released bool
	host     string
	token    string
}

// encode gives a line of fixed length, which overwrites the last in place and
// so needs no free space. The token comes last, where a claim that is cut short
// leaves the holder's.
func (r record) encode() []byte {
	// A host name has 64 bytes at most, and two quotes.
	return fmt.Appendf(nil, "%20d %-5t %-66q %s\n", r.count, r.released, r.host, r.token)
}

func decode(data []byte) record {
	var r record
	if _, err := fmt.Sscanf(string(data), "%d %t %q %s\n", &r.count, &r.released, &r.host, &r.token); err != nil {
		return record{}
	}
	return r
}

// files are the two that a lease is kept in.
type files struct {
	dir               disk.Dir
	holder, heartbeat string
}

func (f files) read(name string) (record, error) {
	data, err := disk.ReadFile(f.dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, nil
	}
	return decode(data), err
}

func (f files) write(name string, r record) error { return disk.WriteFile(f.dir, name, r.encode()) }
