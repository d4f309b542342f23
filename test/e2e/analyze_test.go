package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// checkpointingJob has job 7 on two nodes for 20 minutes. It stops stepping to write for 12 s in every 100.
func checkpointingJob(t *testing.T) (store string) {
	lustre, app := "time,node,instance,job_id,write_bytes\n", "time,node,instance,job_id,value,count\n"
	for rank := range 2 {
		written, steps := 0, 0
		for second := 0; second <= 1200; second += 2 {
			at := fmt.Sprintf("%d,n%d", 1769853600+second, rank)
			lustre += fmt.Sprintf("%s,scratch,7,%d\n", at, written)
			app += fmt.Sprintf("%s,steps{rank=%d},7,,%d\n", at, rank, steps)
			// This only grows, and its rounding is no period.
			app += fmt.Sprintf("%s,day{rank=%d},7,%d,\n", at, rank, second/14)
			if second%100 >= 88 {
				written += 2e9
			} else {
				steps += 50
			}
		}
	}
	store = storeWith(t, "lustre_client", lustre)
	importCSV(t, store, "app", app)
	return store
}

func TestAnalyzeFindsACheckpoint(t *testing.T) {
	t.Parallel()
	store := checkpointingJob(t)
	type analysis struct {
		Periods      []struct{ Message string }
		Correlations []struct {
			Set, Metric string
			Correlation float64
		}
	}
	result := parseJSON[analysis](t, strobe(t, "analyze", "7", "--data", store, "--metric", "steps", "--format", "json"))[0]
	equal(t, "periods", fmt.Sprint(result.Periods),
		"[{writing to scratch rises every 1 min 40 s, for 12% of the time, as for a checkpoint} {steps dips every 1 min 40 s, for 12% of the time}]")
	equal(t, "correlations", fmt.Sprintf("%.2v", result.Correlations[0].Correlation), "-1")
	equal(t, "rows", columns(parseCSV(t, strobe(t, "analyze", "7", "--data", store, "--metric", "steps", "--format", "csv")), "kind", "set", "metric"),
		[]string{"period lustre_client write_bytes", "period app count", "correlation lustre_client write_bytes"})
	contains(t, strings.Join(strings.Fields(strobe(t, "analyze", "7", "--data", store, "--metric", "steps{rank=1}")), " "),
		"in steps of 2 s", "every 1 min 40 s", "lustre_client write_bytes -1.00")
	fails(t, command("strobe", "analyze", "7", "--data", store, "--metric", "step"), 1, "it has: day, steps")
	fails(t, command("strobe", "analyze", "8", "--data", store), 1, "there is no job 8")
}
