package source

import (
	"bytes"
	"errors"

	"golang.org/x/sys/unix"
)

var errLongLine = errors.New("has an overlong line")

// Stream hands the file to consume in pieces of whole lines, until it ends or
// consume returns false. Many files, however large, can thus share one buffer,
// which must hold the longest line. The file is closed afterwards.
func (f *File) Stream(buf []byte, consume func(lines []byte) (more bool)) error {
	if f.fd < 0 {
		if err := f.open(); err != nil {
			return err
		}
	}
	defer f.Close()
	for offset, held := 0, 0; ; {
		switch {
		case offset >= maxFileBytes:
			return f.Fail(errTooLarge)
		case held == len(buf):
			return f.Fail(errLongLine)
		}
		n, err := f.pread(buf[held:], int64(offset))
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return f.Fail(err)
		case n == 0:
			if held > 0 {
				consume(buf[:held])
			}
			return nil
		}
		offset, held = offset+n, held+n
		end := bytes.LastIndexByte(buf[:held], '\n') + 1
		if end > 0 && !consume(buf[:end]) {
			return nil
		}
		held = copy(buf, buf[end:held])
	}
}
