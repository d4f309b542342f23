package aggregate

import (
	"log/slog"
	"testing"
	"time"
)

func TestReloadOutwaitsAStoreThatIsSlowToClose(t *testing.T) {
	dir := t.TempDir()
	flushing := func(every time.Duration) Config {
		config := DefaultConfig().withStore()
		config.Aggregator.Listen, config.Store.Dir, config.Store.FlushInterval = "127.0.0.1:0", dir, every
		return config
	}
	s := NewServer(slog.New(slog.DiscardHandler))
	if err := s.Start(t.Context(), flushing(time.Minute)); err != nil {
		t.Fatal(err)
	}
	s.closeTimeout = 0
	if err := s.Reload(flushing(time.Hour)); err != nil || s.Health() != nil {
		t.Errorf("reload: %v; health: %v", err, s.Health())
	}
	s.closeTimeout = closeTimeout
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}
