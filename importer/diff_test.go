package importer

import (
	"fmt"
	"testing"
	"time"

	"strobe/internal/testenv"
	"strobe/metric"
	"strobe/quantity"
	"strobe/store"
)

func TestRowsWithinRollUpsAreNotAddedAgain(t *testing.T) {
	t.Parallel()
	dir, old := t.TempDir(), metric.TimeOf(time.Now()).Truncate(24*time.Hour).Add(-5*24*time.Hour)
	rows := func(node string, times ...metric.Time) string {
		text := "time,node,v\n"
		for _, at := range times {
			text += fmt.Sprintf("%s,%s,1\n", at, node)
		}
		return text
	}
	// The window of the day's last row is filed under the next day, and has none just before it.
	first := rows("n1", old.Add(-time.Hour), old.Add(-30*time.Second), old, old.Add(time.Hour), metric.TimeOf(time.Now()).Truncate(time.Second))
	mustImport(t, dir, Result{Added: 5}, first)
	check(t, store.Compact(t.Context(), dir, quantity.Sums, quiet))
	config := store.DefaultConfig(dir)
	config.Retention = store.Retention{Raw: store.Age(24 * time.Hour)}
	w, err := store.Open(config, quiet)
	check(t, err)
	testenv.Eventually(t, "the old raw rows have expired", func() bool {
		return len(scanLines(t, mustRead(t, dir), store.Query{Set: "x", RawOnly: true})) == 1
	})
	check(t, w.Close(t.Context()))

	got, err := importTexts(t, dir, first, rows("n2", old.Add(-30*time.Second)), rows("n1", old.Add(-30*time.Minute)))
	check(t, err)
	if got.RolledUp != 4 || got.Repeated != 1 || got.Added != 2 || got.Expiring != 2 {
		t.Errorf("got %+v, want 4 rows left out, 1 repeated, and 2 added with a warning", got)
	}
}
