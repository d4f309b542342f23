// Package logging makes the log of a long-running program.
package logging

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"
)

// Each message may appear this many times at once, and then once a period.
const (
	burst  = 40
	period = 10 * time.Second
)

// New returns a logger that writes lines of text to w. It limits how often each
// message appears, so that a thousand flapping peers cannot fill a disk; put
// what varies in attributes.
func New(w io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: inUTC}
	if isJournal(w) {
		w, options.ReplaceAttr = journalWriter{w}, withoutTime
	}
	return slog.New(limited{slog.NewTextHandler(w, options), &budgets{byMessage: map[string]*budget{}}})
}

func inUTC(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindTime {
		attr.Value = slog.TimeValue(attr.Value.Time().UTC())
	}
	return attr
}

// withoutTime leaves the time to the journal, which adds its own.
func withoutTime(groups []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey && len(groups) == 0 {
		return slog.Attr{}
	}
	return inUTC(groups, attr)
}

type limited struct {
	slog.Handler
	budgets *budgets
}

func (h limited) Handle(ctx context.Context, record slog.Record) error {
	allowed, suppressed := h.budgets.spend(record.Message, record.Time)
	if !allowed {
		return nil
	}
	if suppressed > 0 {
		record.AddAttrs(slog.Int("suppressed", suppressed))
	}
	return h.Handler.Handle(ctx, record)
}

func (h limited) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limited{h.Handler.WithAttrs(attrs), h.budgets}
}

func (h limited) WithGroup(name string) slog.Handler {
	return limited{h.Handler.WithGroup(name), h.budgets}
}

type budgets struct {
	mu        sync.Mutex
	byMessage map[string]*budget
}

type budget struct {
	// restored is when the whole burst will be available again.
	restored   time.Time
	suppressed int
}

func (b *budgets) spend(message string, now time.Time) (allowed bool, suppressed int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry := b.byMessage[message]
	if entry == nil {
		entry = &budget{}
		b.byMessage[message] = entry
	}
	owed := max(0, entry.restored.Sub(now))
	if owed > (burst-1)*period {
		entry.suppressed++
		return false, 0
	}
	suppressed = entry.suppressed
	*entry = budget{restored: now.Add(owed + period)}
	return true, suppressed
}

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
