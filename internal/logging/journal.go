package logging

import (
	"bytes"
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

func (w journalWriter) Write(line []byte) (int, error) {
	level, rest, _ := bytes.Cut(line, []byte(" "))
	priority := "<6>"
	switch string(level) {
	case "level=ERROR":
		priority = "<3>"
	case "level=WARN":
		priority = "<4>"
	case "level=DEBUG":
		priority = "<7>"
	}
	_, err := w.Writer.Write(append([]byte(priority), rest...))
	return len(line), err
}
