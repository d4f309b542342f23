package store

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCompactionRestsUnlessItIsNeededSoon(t *testing.T) {
	for name, c := range map[string]struct {
		archived, target uint64
		thorough         bool
		want             time.Duration
	}{
		"in good time":      {archived: fanIn, target: fanIn, want: 2 * time.Second},
		"segments queue up": {archived: fanIn + fanIn/2, target: fanIn, want: time.Second},
		"after a stop":      {archived: mostInputs, target: mostInputs, want: time.Second},
		"on request":        {archived: fanIn, target: fanIn, thorough: true, want: time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &Writer{config: slowConfig(), progress: newProgress(c.archived+1, map[string]uint64{archiveOutput: c.archived})}
			began := time.Now()
			pace := throttle{&compactor{Writer: w, thorough: c.thorough, watermarks: watermarks{Target: c.target}}, began}
			for range 1000 {
				time.Sleep(time.Millisecond)
				pace.wait()
			}
			if took := time.Since(began); took != c.want {
				t.Errorf("%s: a second of work took %s, want %s", name, took, c.want)
			}
		})
	}
}
