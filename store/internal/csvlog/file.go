package csvlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"strobe/internal/csvtext"
	"strobe/internal/disk"
	"strobe/metric"
	"strobe/store/internal/journal"
)

// suffix carries the format's version. A line in the file would trip up other readers.
const suffix = ".v1.csv"

// file is one CSV file. It is opened only while it is written, since an import
// may touch thousands.
type file struct {
	Name    string      `json:"name"`
	Set     string      `json:"set"`
	Start   metric.Time `json:"start"`
	Columns []string    `json:"columns"`
	Size    int64       `json:"size"`

	touched bool
	pending []byte
}

func newFile(key period, columns *metric.Schema, segment uint64, serial int) *file {
	name := fmt.Sprintf("%s.s%010d-%03d%s", key.start.UTC().Format("150405"), segment, serial, suffix)
	f := &file{Name: path.Join("csv", key.set, journal.DayOf(key.start).Directory(), name), Set: key.set, Start: key.start}
	for _, m := range columns.Metrics {
		f.Columns = append(f.Columns, m.Name)
	}
	return f
}

// addRows renders a table, and returns how many bytes that took.
func (f *file) addRows(node string, t *metric.Table, sources []int) int {
	out := f.pending
	var buffer [32]byte
	tick, _ := t.Time.AppendText(buffer[:0])
	for i := range t.Rows {
		row := &t.Rows[i]
		out = append(append(append(append(out, tick...), ','), node...), ',')
		out = append(csvtext.Append(out, row.Instance), ',')
		out = append(csvtext.Append(out, row.Job), ',')
		if t.Offset != metric.NoOffset {
			out = strconv.AppendInt(out, int64(t.Offset), 10)
		}
		for _, source := range sources {
			if out = append(out, ','); source < 0 || !row.Known[source] {
				continue
			}
			switch typ := t.Schema.Metrics[source].Type; typ {
			case metric.Uint:
				out = strconv.AppendUint(out, row.Bits[source], 10)
			case metric.Text:
				out = csvtext.Append(out, row.Texts[source])
			default:
				out = row.Get(source, typ).Append(out)
			}
		}
		out = append(out, '\n')
	}
	added := len(out) - len(f.pending)
	f.pending = out
	return added
}

func (f *file) flush(dir disk.Dir) error {
	if len(f.pending) == 0 {
		return nil
	}
	if err := f.restartIfTaken(dir); err != nil {
		return err
	}
	if f.Size == 0 {
		header := strings.Join(append(metric.KeyColumns(), f.Columns...), ",") + "\n"
		f.pending = append([]byte(header), f.pending...)
	}
	out, err := dir.Create(f.Name)
	if err != nil {
		return err
	}
	if _, err = out.WriteAt(f.pending, f.Size); err != nil {
		// Take back a torn line, as a full disk may stay full for a while.
		return errors.Join(err, out.Truncate(f.Size), out.Close())
	}
	f.Size, f.pending = f.Size+int64(len(f.pending)), nil
	return out.Close()
}

// restartIfTaken goes on under a new name if someone has moved or cut the file,
// since writing at the old offset would leave a hole.
func (f *file) restartIfTaken(dir disk.Dir) error {
	var size int64
	existing, err := dir.Open(f.Name)
	if err == nil {
		size, err = existing.Size()
		existing.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if size < f.Size {
		stem, serial, _ := strings.Cut(strings.TrimSuffix(f.Name, suffix), "+")
		n, _ := strconv.Atoi(serial)
		f.Name, f.Size = fmt.Sprintf("%s+%d%s", stem, n+1, suffix), 0
	}
	return nil
}

func (f *file) sync(dir disk.Dir) error {
	out, err := dir.Open(f.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // someone has taken it
	} else if err != nil {
		return err
	}
	return errors.Join(out.Sync(), out.Close())
}
