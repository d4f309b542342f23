package store_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"strobe/metric"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// BenchmarkScoreCommand times a new process of `strobe score`, with the store's
// files in the page cache. The jobs have no rows, so scoring afresh costs only
// the look-up and the search for earlier runs.
func BenchmarkScoreCommand(b *testing.B) {
	program := filepath.Join(b.TempDir(), "strobe")
	if out, err := exec.Command("go", "build", "-o", program, "strobe/cmd/strobe").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for _, jobs := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprintf("jobs=%d", jobs), func(b *testing.B) {
			dir := store.StoreOfJobs(b, jobs)
			var ids []string
			for i := range 50 {
				ids = append(ids, strconv.Itoa(jobs-1-i*(jobs/101)))
			}
			if err := scoreAsARoot(b, dir, ids); err != nil {
				b.Fatal(err)
			}
			for name, flags := range map[string][]string{"stored": nil, "afresh": {"--config", os.DevNull}} {
				b.Run(name, func(b *testing.B) {
					var cpuSeconds float64
					for i := 0; b.Loop(); i++ {
						command := exec.Command(program, append([]string{"score", "--data", dir, ids[i%len(ids)]}, flags...)...)
						if out, err := command.CombinedOutput(); err != nil {
							b.Fatalf("%v: %s", err, out)
						}
						cpuSeconds += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
					}
					b.ReportMetric(1e3*cpuSeconds/float64(b.N), "cpu-ms/op")
				})
			}
		})
	}
}

func scoreAsARoot(b *testing.B, dir string, ids []string) error {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return err
	}
	scores := make([]metric.Scored, len(ids))
	for i, id := range ids {
		run, err := reader.Run(b.Context(), id)
		if err != nil {
			return err
		}
		report, err := score.Compute(b.Context(), reader, run.Job, score.Config{})
		if err != nil {
			return err
		}
		scores[i], err = storedscore.Encode(&run, report, score.Config{}, run.End)
		if err != nil {
			return err
		}
	}
	w, err := store.Open(store.DefaultConfig(dir), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(w.AppendScored(b.Context(), scores...), w.Close(b.Context()))
}
