package browser

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"strobe/quantity"
	"strobe/store"
	"strobe/test/simcluster"
)

// A day of rows a minute apart, which ends at 2026-01-02T00:00:00Z. Both pictures
// are drawn from ten-minute roll-ups, whose size does not depend on that interval.
func day(nodes int) simcluster.Config {
	return simcluster.Config{Nodes: nodes, End: 1_767_312_000e6, Length: 24 * time.Hour, Interval: time.Minute}
}

// timeRequests leaves the store as a root would, and times the first request to each of
// some runs of `strobe serve`, from sending to the last byte unzipped. It returns the last answer.
func timeRequests[Answer any](b *testing.B, config simcluster.Config, path string) (answer Answer) {
	dir, c := b.TempDir(), simcluster.New(config)
	check(b, c.Fill(b.Context(), dir))
	check(b, store.Compact(b.Context(), dir, quantity.Sums, slog.New(slog.DiscardHandler)))
	if c.OneJob {
		check(b, c.StoreScores(b.Context(), dir))
	}
	var body []byte
	for b.Loop() {
		b.StopTimer()
		address, token := serve(b, dir)
		request, err := http.NewRequest(http.MethodGet, address+"/api/v1/"+path, nil)
		check(b, err)
		request.Header.Set("Authorization", "Bearer "+token)
		b.StartTimer()
		response, err := http.DefaultClient.Do(request)
		check(b, err)
		body, err = io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK {
			b.Fatalf("%s, %v: %.500s", response.Status, err, body)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/page")
	check(b, json.Unmarshal(body, &answer))
	return answer
}

func BenchmarkHeatmapOf10000NodesOverADay(b *testing.B) {
	config := day(10_000)
	config.OnlyCPU = true
	answer := timeRequests[struct{ Reporting []int }](b, config,
		fmt.Sprintf("plots/heatmap?metric=cpu&width=1400&height=700&from=%s&to=%s", config.End.Add(-config.Length), config.End))
	if len(answer.Reporting) != 144 || answer.Reporting[100] != config.Nodes {
		b.Errorf("nodes in each column: %v", answer.Reporting)
	}
}

func BenchmarkPageOfA512Node24HourJob(b *testing.B) {
	config := day(512)
	config.OneJob = true
	answer := timeRequests[struct {
		Panels []struct{ Picture struct{ Members []string } }
	}](b, config, "jobs/"+simcluster.Straggling+"/plots?width=620")
	if len(answer.Panels) != 11 || len(answer.Panels[10].Picture.Members) != config.Nodes {
		b.Errorf("there are %d panels", len(answer.Panels))
	}
}
