package logging

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"strobe/internal/testenv"
)

func TestFlappingPeersMakeABoundedLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out testenv.Log
		log := New(&out, slog.LevelInfo)
		for peer := range 1000 {
			log.With("peer", peer).Warn("flapped")
		}
		log.Warn("something else")
		if out.Count("flapped") != burst || out.Count("something else") != 1 {
			t.Fatalf("got:\n%s", out.String())
		}
		time.Sleep(period)
		log.Warn("flapped")
		log.Warn("flapped")
		if out.Count("flapped") != burst+1 || out.Count("suppressed=960") != 1 {
			t.Errorf("got:\n%s", out.String())
		}
	})
}
