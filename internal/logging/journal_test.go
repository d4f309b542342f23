package logging

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestJournalGetsPrioritiesAndNoTime(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var stat syscall.Stat_t
	if err := syscall.Stat(file.Name(), &stat); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
	log := New(file, slog.LevelInfo)
	log.Info("a", "name", "x\n<0>y")
	log.Warn("b")
	log.Error("c")
	t.Setenv("JOURNAL_STREAM", "1:1")
	New(file, slog.LevelInfo).Info("d")

	const want = "<6>msg=a name=\"x\\n<0>y\"\n<4>msg=b\n<3>msg=c\ntime="
	if got, _ := os.ReadFile(file.Name()); !strings.HasPrefix(string(got), want) {
		t.Errorf("got %q, want it to start with %q", got, want)
	}
}
