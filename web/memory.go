package web

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"time"

	"strobe/internal/heap"
	"strobe/web/internal/route"
)

const (
	checkEvery = 50 * time.Millisecond
	// collectEvery keeps refusals from costing a garbage collection each.
	collectEvery = time.Second
)

var errMemory = route.Fail(http.StatusServiceUnavailable, "the server is short of memory for queries; ask for less, or try again")

// memoryGuard ends queries before the kernel would end the program, and ingest with it.
// Go cannot tell whose memory is whose, so it goes by the whole heap.
type memoryGuard struct {
	limit uint64

	mu        sync.Mutex
	collected time.Time
	over      bool
}

func (g *memoryGuard) exceeded() bool {
	if heap.Bytes() <= g.limit {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.collected) >= collectEvery {
		runtime.GC() // it may be mostly garbage
		g.collected, g.over = time.Now(), heap.Bytes() > g.limit
	}
	return g.over
}

// bound returns a context that ends with errMemory when the limit is passed.
func (g *memoryGuard) bound(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var check func()
	check = func() {
		switch {
		case ctx.Err() != nil:
		case g.exceeded():
			cancel(errMemory)
		default:
			time.AfterFunc(checkEvery, check)
		}
	}
	check()
	return ctx, func() { cancel(nil) }
}
