package score

import (
	"context"
	"iter"
	"sync"

	fastjson "github.com/segmentio/encoding/json"

	"strobe/metric"
	"strobe/score/internal/history"
	"strobe/score/internal/prefetch"
	"strobe/store"
)

// Cache keeps what scoring has learnt of earlier runs, since runs that follow each other are compared with
// nearly the same ones. The zero value is ready, and it is safe for concurrent use. It is for one view of
// a store, or for the later ones too if Update is told of every job that changes.
type Cache struct {
	history.Cache
	habits prefetch.Habits

	mu      sync.Mutex
	digests map[*metric.Scored]*Digest
	// needs has those of the listed runs that have no stored scores.
	needs map[needsKey][]Request
	// unmeasured has the needs of runs that are known to have no rows.
	unmeasured map[runKey][]Request
}

type needsKey struct {
	run  *store.Run
	read needsRead
}

// needsRead says which of a run's resources are read from its rows.
type needsRead struct{ memory, cpus, gpus bool }

type runKey struct {
	cluster, id string
	start       metric.Time
}

func keyOf(job *metric.Job) runKey { return runKey{job.Cluster, job.ID, job.Start} }

type cacheKey struct{}

// In returns a context in which scoring uses the cache, which may be nil.
func (c *Cache) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, cacheKey{}, c)
}

// cacheOf may return nil, on which the methods below keep nothing.
func cacheOf(ctx context.Context) *Cache {
	c, _ := ctx.Value(cacheKey{}).(*Cache)
	return c
}

// latestRuns yields those of a query, the latest first.
func (s *scorer) latestRuns(ctx context.Context, q history.Query) iter.Seq2[*store.Run, error] {
	var lists *history.Cache
	if c := cacheOf(ctx); c != nil {
		lists = &c.Cache
	}
	return lists.Latest(ctx, s.Source.Runs, q)
}

// storedDigest returns an empty one if the run has none that can be read. It must not be changed.
func (c *Cache) storedDigest(run *store.Run) *Digest {
	if run.Scored == nil {
		return &noDigest
	}
	parse := func() (*Digest, error) {
		d := &Digest{}
		if fastjson.Unmarshal(run.Scored.Digest, d) != nil {
			d = &noDigest
		}
		return d, nil
	}
	if c == nil {
		d, _ := parse() // it returns no error
		return d
	}
	d, _ := remember(&c.mu, &c.digests, run.Scored, parse) // likewise
	return d
}

var noDigest Digest

// needsOf calls measure unless the cache has its result.
func (c *Cache) needsOf(key needsKey, measure func() ([]Request, error)) ([]Request, error) {
	if c == nil {
		return measure()
	}
	return remember(&c.mu, &c.needs, key, measure)
}

func (c *Cache) unmeasuredNeeds(job *metric.Job) (needs []Request, found bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	needs, found = c.unmeasured[keyOf(job)]
	return needs, found
}

func (c *Cache) setUnmeasuredNeeds(job *metric.Job, needs []Request) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unmeasured == nil {
		c.unmeasured = map[runKey][]Request{}
	}
	c.unmeasured[keyOf(job)] = needs
}

// remember looks a key up in a map that a lock guards, and otherwise adds what find returns. It empties a map that is full.
func remember[K comparable, V any](mu *sync.Mutex, values *map[K]V, key K, find func() (V, error)) (V, error) {
	const most = 4096
	mu.Lock()
	value, found := (*values)[key]
	mu.Unlock()
	if found {
		return value, nil
	}
	value, err := find()
	if err != nil {
		return value, err
	}
	mu.Lock()
	defer mu.Unlock()
	if *values == nil || len(*values) == most {
		*values = map[K]V{}
	}
	(*values)[key] = value
	return value, nil
}
