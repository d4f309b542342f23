package source

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

// ErrLongLine means that Stream read all of a file, but had to cut a line short.
var ErrLongLine = errors.New("has an overlong line")

// Stream hands the file to consume in pieces of whole lines, until it ends or
// consume returns false. Many files, however large, can thus share one buffer.
// Of a line that is longer than the buffer, consume gets only the start.
func (f *File) Stream(buf []byte, consume func(lines []byte) (more bool)) error {
	if f.fd < 0 {
		if err := f.open(); err != nil {
			return err
		}
	}
	cut, err := f.stream(buf, consume)
	if err != nil || !f.inKernel {
		_ = f.Close() // nothing was written
	}
	switch {
	case err != nil:
		return f.Fail(err)
	case cut:
		return f.Fail(ErrLongLine)
	}
	return nil
}

func (f *File) stream(buf []byte, consume func(lines []byte) bool) (cut bool, err error) {
	skipping := false
	for offset, held := 0, 0; offset < maxFileBytes; {
		n, err := f.pread(buf[held:], int64(offset))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return cut, err
		case n == 0:
			if held > 0 {
				consume(buf[:held])
			}
			return cut, nil
		}
		offset += n
		data := buf[:held+n]
		if skipping {
			var ended bool
			_, data, ended = bytes.Cut(data, []byte("\n"))
			skipping = !ended
		}
		end := bytes.LastIndexByte(data, '\n') + 1
		if end == 0 && len(data) == len(buf) {
			end, cut, skipping = len(data), true, true
		}
		if end > 0 && !consume(data[:end]) {
			return cut, nil
		}
		held = copy(buf, data[end:])
	}
	return cut, errTooLarge
}
