//go:build !race

package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// testPublishing has two jobs share the nodes, and publish as the first thing that they do.
func (s *site) testPublishing(t *testing.T) {
	const script = `strobe publish --tag of=$SLURM_JOB_ID batch=1
srun --cpu-bind=none sh -c 'strobe publish --tag of=$SLURM_JOB_ID --tag rank=$SLURM_PROCID task=1'`
	ids := []string{s.submit(t, script, "--nodes=2"), s.submit(t, script, "--nodes=2")}
	s.awaitIdle(t)
	var want []string
	for _, id := range ids {
		want = append(want, strings.Split(strings.ReplaceAll("n1 batch{of=J} J nobody;n1 task{of=J,rank=0} J nobody;n2 task{of=J,rank=1} J nobody", "J", id), ";")...)
		s.runs(t, id, 1)
	}
	slices.Sort(want)
	await(t, func() string {
		var got []string
		for _, row := range s.rows(t, "app") {
			got = append(got, fmt.Sprint(row["node"], " ", row["instance"], " ", row["job_id"], " ", row["user"]))
		}
		got = slices.Compact(slices.Sorted(slices.Values(got)))
		if !slices.Equal(got, want) {
			return fmt.Sprintf("the rows are %q, want %q; the jobs printed %q", got, want, s.read(ids[0]+".out")+s.read(ids[1]+".out"))
		}
		return ""
	})
}
