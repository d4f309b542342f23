package logging

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"syscall"
)

// isJournal reports whether systemd has connected w to its journal. The variable
// alone does not tell, since a child with other output inherits it.
func isJournal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// journalWriter turns the level that begins each line into a syslog priority.
type journalWriter struct{ io.Writer }

var priorities = map[string]string{"level=ERROR": "<3>", "level=WARN": "<4>", "level=DEBUG": "<7>"}

func (w journalWriter) Write(line []byte) (int, error) {
	level, rest, _ := bytes.Cut(line, []byte(" "))
	priority := cmp.Or(priorities[string(level)], "<6>")
	_, err := w.Writer.Write(append([]byte(priority), rest...))
	return len(line), err
}
