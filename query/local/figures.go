package local

import (
	"math"
	"slices"
	"sync"

	"strobe/metric"
	"strobe/query"
	"strobe/query/health"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/store"
)

// figuresVersion must change with the figures that the run table holds, and with each correction that changes one.
const figuresVersion = "2"

// Besides these, the table has a run's figures under the keys that lists sort by, and its terms under termNames.
const (
	// scoredFigure is 1 for a run whose stored scores stand. Others have no figure that comes from scores.
	scoredFigure = "scored"
	// findingFigure, followed by a kind, is 1 for a run that has such a finding.
	findingFigure = "finding."
)

// Figurer returns what a store needs to keep its run table.
func Figurer() store.Figurer { return store.Figurer{Version: tableVersion(), Of: setFigures} }

// tableVersion also changes with the rules of scores.
var tableVersion = sync.OnceValue(func() string { return figuresVersion + "." + storedscore.ConfigDigest(score.Config{}) })

func setFigures(run *store.Run, set func(name string, value float64)) {
	digest := parseDigest(storedscore.Listed(run))
	setKey := func(name string) {
		q := query.JobQuery{Sort: name}
		set(name, orNaN(q.SortKey(&run.Job, digest)))
	}
	for _, name := range []string{"start", "end", "duration", "nodes"} {
		setKey(name)
	}
	if health.MayEnterRecords(run, digest) {
		set(health.RecordFigure, 1)
	}
	if digest == nil {
		return
	}
	set(scoredFigure, 1)
	for resource, figures := range digest.Figures {
		for figure := range figures {
			if name := resource + "." + figure; sortableFigures()[name] {
				setKey(name)
			}
		}
	}
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(digest.Findings))) {
		set(findingFigure+kind, 1)
	}
	for i, term := range termsOf(&run.Job, metric.Period{To: metric.MaxTime}, digest) {
		set(termNames[i], term)
	}
}

var sortableFigures = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, resource := range score.ResourceNames() {
		for _, figure := range score.FigureNames() {
			names[resource+"."+figure] = true
		}
	}
	return names
})

// visibleFields are those that a query's Visible may look at.
func visibleFields(visible func(*metric.Job) bool) store.JobFields {
	if visible == nil {
		return 0
	}
	return store.AllJobFields
}

func orNaN(x *float64) float64 {
	if x == nil {
		return math.NaN()
	}
	return *x
}
