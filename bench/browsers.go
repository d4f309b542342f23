package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"strobe/bench/internal/harness"
	"strobe/bench/internal/load"
	"strobe/internal/parallel"
	"strobe/internal/wake"
	"strobe/metric"
	"strobe/query/access"
	"strobe/web/token"
)

// openPage asks what a page in view/pages/static does, in a window of 1920 × 1080.
type openPage struct {
	role access.Role
	path func(now metric.Time) string
	// refresh is the seconds until the page asks again.
	refresh func(pageAnswer) float64
}

// pageAnswer is the parts of an answer that set a page's pace.
type pageAnswer struct {
	Grid struct {
		StepSeconds float64 `json:"step_seconds"`
	} `json:"grid"`
	Report struct {
		DurationSeconds float64 `json:"duration_seconds"`
	} `json:"report"`
}

// openPages are the system's heatmap, the tree, the list of jobs, a node, a running job of 32 nodes and a user's own jobs.
func openPages(schedule *load.Schedule, nodes int, quantity string) []openPage {
	fixed := func(path string) func(metric.Time) string { return func(metric.Time) string { return path } }
	every := func(seconds float64) func(pageAnswer) float64 { return func(pageAnswer) float64 { return seconds } }
	// That is the period with which the pages open, on a root that has run for a quarter of an hour.
	lastHour := func(path string) func(metric.Time) string {
		return func(now metric.Time) string {
			to := now.Add(-2 * time.Second).Truncate(time.Millisecond)
			return fmt.Sprintf("%s&from=%s&to=%s", path, to.Add(-time.Hour), to)
		}
	}
	runningJob := func(now metric.Time) string {
		job := schedule.Latest(nodes/3, max(schedule.Jobs[0].Start, now.Add(-5*time.Second)))
		return "jobs/" + job.ID + "/plots?width=620"
	}
	return []openPage{
		{access.Staff, lastHour("plots/heatmap?width=1454&height=680&load=true&metric=" + quantity), func(a pageAnswer) float64 { return min(60, max(1, a.Grid.StepSeconds)) }},
		{access.Staff, fixed("tree"), every(5)},
		{access.Staff, fixed("views/jobs?sort=start&descending=true&limit=50"), every(30)},
		{access.Staff, lastHour("nodes/" + load.NodeName(nodes/2) + "/plots?width=620"), every(6)},
		{access.Staff, runningJob, func(a pageAnswer) float64 { return max(2, a.Report.DurationSeconds/200) }},
		{access.User, fixed("views/jobs?descending=true&limit=10"), every(60)},
	}
}

// browsers are people who each keep one page open.
type browsers struct {
	parallel.Background

	mu      sync.Mutex
	answers int
	err     error
}

// start opens the pages at a time to come.
func (b *browsers) start(c *harness.Cluster, schedule *load.Schedule, nodes int, at metric.Time) {
	signIn := func(user int, role access.Role) browser {
		secret := harness.Must(token.Store(c.Store()).Create(&token.Token{User: load.UserName(user), Role: role}))
		return browser{c.URL, secret}
	}
	var catalog struct{ Quantities []struct{ Metric string } }
	harness.Check(signIn(0, access.Staff).get(context.Background(), "plots/catalog", &catalog))
	for user, page := range openPages(schedule, nodes, catalog.Quantities[0].Metric) {
		browser := signIn(user, page.role)
		b.Go(func(ctx context.Context) {
			answers, err := browser.follow(ctx, page, at)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.answers, b.err = b.answers+answers, errors.Join(b.err, err)
		})
	}
}

// finish closes the pages, and returns how many answers they had. One that was refused fails the measurement.
func (b *browsers) finish() int {
	b.Stop()
	harness.Check(b.err)
	return b.answers
}

type browser struct{ url, token string }

// follow keeps a page open from some time until ctx ends.
func (b browser) follow(ctx context.Context, page openPage, from metric.Time) (answers int, _ error) {
	for wait := time.Until(from.UTC()); wake.Sleep(ctx, wait); answers++ {
		began := time.Now()
		var answer pageAnswer
		err := b.get(ctx, page.path(metric.TimeOf(began)), &answer)
		if errors.Is(err, context.Canceled) {
			break
		} else if err != nil {
			return answers, err
		}
		// As in live.js, a slow server is asked less often.
		wait = max(time.Duration(page.refresh(answer)*float64(time.Second)), 3*time.Since(began))
	}
	return answers, nil
}

// get accepts gzip, as Go's client does by itself.
func (b browser) get(ctx context.Context, path string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, b.url+"/api/v1/"+path, http.NoBody)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+b.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %.300s", path, response.Status, body)
	}
	return json.Unmarshal(body, answer)
}
