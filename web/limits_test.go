package web

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/query"
	"strobe/query/access"
	"strobe/query/local"
	"strobe/store"
	"strobe/web/internal/route"
)

// scanning is a view with another Scan.
type scanning struct {
	store.View
	scan func(context.Context, store.View, store.Query) iter.Seq2[*metric.Series, error]
}

func (v scanning) Scan(ctx context.Context, q store.Query) iter.Seq2[*metric.Series, error] {
	return v.scan(ctx, v.View, q)
}

// afterEachSeries has a server's scans call step, and end with its error.
func afterEachSeries(o *Options, step func(context.Context) error) {
	open := o.Open
	o.Open = func(ctx context.Context) (local.Service, error) {
		all, err := open(ctx)
		return local.Service{View: scanning{all.View, func(ctx context.Context, v store.View, q store.Query) iter.Seq2[*metric.Series, error] {
			return func(yield func(*metric.Series, error) bool) {
				for series, err := range v.Scan(ctx, q) {
					if !yield(series, err) {
						return
					}
					if err := step(ctx); err != nil {
						yield(nil, err)
						return
					}
				}
			}
		}}}, err
	}
}

func TestTooMuchIsRefusedBeforeItIsRead(t *testing.T) {
	t.Parallel()
	var passed atomic.Int64
	s := newSite(t, func(o *Options) {
		o.Config.MaxValues = 81 * 7
		afterEachSeries(o, func(context.Context) error { passed.Add(1); return nil })
	})
	staff := bearer(s.token("sam"))
	s.get("/api/v1/rows?set=meminfo", staff).expect(t, http.StatusUnprocessableEntity, "81 such rows; ask for less")
	equal(t, "series read before the one that was too many", passed.Load(), 1)
	s.get("/api/v1/rows?set=meminfo&nodes=n1", staff).expect(t, http.StatusOK, `{"end":true}`)
}

func TestASlowQueryIsCutOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) {
		o.Config.Timeout = 20 * time.Millisecond
		afterEachSeries(o, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	})
	s.get("/api/v1/jobs/4211/score", bearer(s.token("sam"))).expect(t, http.StatusUnprocessableEntity, "took more than 20ms")
}

func TestOneUserCannotStarveAnother(t *testing.T) {
	t.Parallel()
	var working atomic.Int64
	release := make(chan struct{})
	s := newSite(t, func(o *Options) {
		o.Config.MaxQueries = 2
		afterEachSeries(o, func(context.Context) error { working.Add(1); <-release; return nil })
	})
	greedy, statuses := bearer(s.token("sam")), make(chan int, 40)
	var requests sync.WaitGroup
	for range cap(statuses) {
		requests.Go(func() { statuses <- s.get("/api/v1/rows?set=meminfo&nodes=n1", greedy).status })
	}
	for range cap(statuses) - 32 {
		equal(t, "status beyond the limit", <-statuses, http.StatusTooManyRequests)
	}
	testenv.Eventually(t, "the first scan", func() bool { return working.Load() > 0 })
	s.get("/api/v1/jobs/4211", bearer(s.token("alice"))).expect(t, http.StatusOK, "melt")
	s.get("/metrics").expect(t, http.StatusOK, "up")
	equal(t, "scans of one user at once", working.Load(), 1)
	close(release)
	requests.Wait()
	for range 32 {
		equal(t, "status after waiting", <-statuses, http.StatusOK)
	}
}

// stalled is a client that takes nothing until it is released.
type stalled struct {
	*httptest.ResponseRecorder
	writing, release chan struct{}
}

func (w stalled) Write([]byte) (int, error) {
	close(w.writing)
	<-w.release
	return 0, errors.New("reset")
}

func TestASlowReaderHoldsNoSlot(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(o *Options) { o.Config.MaxQueries = 1 })
	endless := route.Stream("/", "", access.User, func(_ context.Context, _ route.Call, _ struct{}, send func(string) error) error {
		for {
			if err := send(strings.Repeat("x", 1000)); err != nil {
				return err
			}
		}
	})
	secret, w := s.token("sam"), stalled{httptest.NewRecorder(), make(chan struct{}), make(chan struct{})}
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("Authorization", "Bearer "+secret)
	var handler sync.WaitGroup
	handler.Go(func() { s.dispatch(endless).ServeHTTP(w, request) })
	<-w.writing
	s.get("/api/v1/jobs", bearer(secret)).expect(t, http.StatusOK, "melt")
	close(w.release)
	handler.Wait()
}

func TestOnlyStaffLearnWhyTheServerFailed(t *testing.T) {
	t.Parallel()
	var log testenv.Log
	s := newSite(t, func(o *Options) {
		o.Log = log.Logger()
		afterEachSeries(o, func(context.Context) error {
			return &fs.PathError{Op: "open", Path: "hush.parquet", Err: fs.ErrNotExist}
		})
	})
	got := s.get("/api/v1/rows?set=cpu&job=4211", bearer(s.token("alice")))
	equal(t, "end of the answer", got.body[strings.LastIndex(got.body, "{"):], "{\"error\":\"the server failed; its log says why\"}\n")
	log.Await(t, "hush.parquet")
	var rows int
	var failure error
	for series, err := range s.client("sam").Scan(t.Context(), query.RowQuery{Query: store.Query{Set: "cpu"}}) {
		failure = err
		if err == nil {
			rows += series.Len()
		}
	}
	if rows != 81 || failure == nil || !strings.Contains(failure.Error(), "hush.parquet") {
		t.Errorf("staff got %d rows and %v", rows, failure)
	}
}

// wide gives every job 64 more nodes, so that several goroutines score it.
type wide struct{ store.View }

func (v wide) Run(ctx context.Context, reference string) (store.Run, error) {
	run, err := v.View.Run(ctx, reference)
	for i := range 64 {
		run.Spans = append(run.Spans, metric.Span{Node: fmt.Sprintf("x%02d", i), From: run.Start, To: run.End})
	}
	return run, err
}

// It is not parallel, as it sets the number of CPUs.
func TestAPanicWhileAWideJobIsScoredFailsOnlyThatRequest(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var broken atomic.Bool
	s := newSite(t, func(o *Options) {
		o.Config.MaxQueries = 1
		open := o.Open
		o.Open = func(ctx context.Context) (local.Service, error) {
			all, err := open(ctx)
			return local.Service{View: scanning{wide{all.View}, func(ctx context.Context, v store.View, q store.Query) iter.Seq2[*metric.Series, error] {
				// A shard's scan has only some of the nodes.
				if broken.Load() && q.Set == "cpu" && len(q.Nodes) < 64 {
					panic("a bug")
				}
				return v.Scan(ctx, q)
			}}}, err
		}
	})
	staff := bearer(s.token("sam"))
	for _, path := range []string{"score", "plots", "report"} {
		broken.Store(true)
		failed := s.get("/api/v1/jobs/4211/"+path, staff)
		failed.expect(t, http.StatusInternalServerError, "panic: a bug")
		failed.expect(t, http.StatusInternalServerError, "internal/parallel.Run")
		broken.Store(false)
		s.get("/api/v1/jobs/4211/"+path, staff).expect(t, http.StatusOK, "bobby")
	}
}
