package score

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"strobe/internal/units"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/metric/appset"
	"strobe/score/internal/measure"
)

// rank is an MPI process.
type rank struct {
	number int
	node   string
	// inMPI is the time in all operations, and seconds the time for which it was seen.
	inMPI, seconds float64
}

func (r rank) share() float64 { return min(1, r.inMPI/r.seconds) }

// appSeries is one series of set app, summed over the time that is scored.
type appSeries struct {
	name  string
	rank  *int
	isMPI bool
	// The arrays follow the set's columns. The total of Value is over levels, in seconds.
	growth [appset.Bytes + 1]measure.Growth
	totals [appset.Bytes + 1]float64
	has    [appset.Bytes + 1]bool
	levels float64
	// seconds is the time for which Duration is known.
	seconds float64
}

func newAppSeries(instance string) *appSeries {
	name, tags := appset.Parse(instance)
	series := &appSeries{}
	if number, err := strconv.Atoi(tags[appset.RankTag]); err == nil {
		series.rank, series.isMPI = &number, name == appset.MPI
		delete(tags, appset.RankTag)
	}
	delete(tags, appset.OwnerTag)
	series.name = appset.Instance(name, tags)
	return series
}

// appSummer reads set app once, for the resource mpi, its ranks and the summaries.
type appSummer struct {
	*scorer
	series    map[seriesKey]*appSeries
	shares    timeShares
	levels    map[string]*measure.Levels
	summaries appSummaries
}

func (a *appSummer) add(chunk *metric.Series, rows []int, run measure.Period) {
	key := seriesKey{chunk.Node, chunk.Instance}
	series := a.series[key]
	if series == nil {
		series = newAppSeries(chunk.Instance)
		a.series[key] = series
	}
	var process string
	if series.isMPI {
		process = strconv.Itoa(*series.rank)
	}
	for _, row := range rows {
		a.addLevel(series, chunk, row, run)
		for column := appset.Count; column <= appset.Bytes; column++ {
			increase, ok := series.growth[column].Observe(chunk, row, column, run)
			if !ok {
				continue
			}
			if column == appset.Duration && series.isMPI {
				a.shares.add(process, chunk, row, increase)
			}
			if weight := a.weight(chunk.Node, increase.From, increase.To); weight > 0 {
				series.totals[column], series.has[column] = series.totals[column]+weight*increase.Delta, true
				if column == appset.Duration {
					series.seconds += weight * increase.To.Sub(increase.From).Seconds()
				}
			}
		}
	}
}

// addLevel lets a gauge stand for the interval before it. The last value of a
// process may come just after the job, and then counts as its last moment.
func (a *appSummer) addLevel(series *appSeries, chunk *metric.Series, row int, run measure.Period) {
	level, known := chunk.Value(row, appset.Value).Float()
	at := chunk.At(row)
	if !known || at <= run.From || at.Add(-2*chunk.Interval) > run.To {
		return
	}
	to := min(at, run.To)
	from := min(to-1, max(at.Add(-chunk.Interval), run.From))
	if seconds := a.weight(chunk.Node, from, to) * to.Sub(from).Seconds(); seconds > 0 {
		series.totals[appset.Value] += level * seconds
		series.levels, series.has[appset.Value] = series.levels+seconds, true
	}
}

func (a *appSummer) endDay(node string) {
	a.shares.drain(func(tick metric.Time, share tickShare, mean float64) {
		if a.levels[node] == nil {
			a.levels[node] = measure.NewLevels(a.job, a.cut, a.spans[node])
		}
		a.levels[node].Add(tick, share.interval, 100*mean)
	})
}

func (a *appSummer) endNodes() {
	keys := slices.SortedFunc(maps.Keys(a.series), func(a, b seriesKey) int {
		return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.instance, b.instance))
	})
	index := map[rank]int{}
	for _, key := range keys {
		series := a.series[key]
		a.summaries.add(series)
		if !series.isMPI || series.seconds == 0 {
			continue
		}
		id := rank{number: *series.rank, node: key.node}
		if _, seen := index[id]; !seen {
			index[id], a.ranks = len(a.ranks), append(a.ranks, id)
		}
		r := &a.ranks[index[id]]
		r.inMPI, r.seconds = r.inMPI+series.totals[appset.Duration]/nsPerSecond, max(r.seconds, series.seconds)
	}
	clear(a.series)
}

// mpi rates the share of time that a node's ranks spent in MPI. Its balance is across ranks.
func (s *scorer) mpi(ctx context.Context) ([]Resource, error) {
	a := &appSummer{
		scorer: s, series: map[seriesKey]*appSeries{}, levels: map[string]*measure.Levels{},
		summaries: appSummaries{byName: map[[2]string]*appSummary{}},
	}
	var columns []string
	for _, m := range appset.Schema.Metrics[:appset.Bytes+1] {
		columns = append(columns, m.Name)
	}
	if err := s.readApp(ctx, columns, a); err != nil {
		return nil, err
	}
	s.report.AppMetrics, s.report.MoreAppMetrics = a.summaries.list(), a.summaries.more
	var tracks []*track
	for _, node := range slices.Sorted(maps.Keys(a.levels)) {
		tracks = append(tracks, &track{Track: a.levels[node].Track(), set: appset.Schema.Set, own: true})
	}
	resources := s.rateIfMeasured(definition{name: "mpi", unit: units.Percent, limit: fixedLimit(100)}, tracks)
	for i := range resources {
		r := &resources[i]
		r.SigmaPct, r.BalanceScore = nil, nil
		delete(r.Reasons, "sigma_pct")
		delete(r.Reasons, "balance_score")
		r.setBalance(valuesOf(s.ranks, rank.share), "rank")
	}
	return resources, nil
}

// mpiImbalance names the ranks that wait least: the others are waiting for them.
func (s *scorer) mpiImbalance(context.Context) (verdict, error) {
	if len(s.ranks) < 2 {
		return verdict{}, nil
	}
	// MPI may run for only some of a job, so ranks are held against each other's time, not against the job's.
	longest := greatest(s.ranks, func(r rank) float64 { return r.seconds }).seconds
	ranks := filter(s.ranks, func(r rank) bool { return r.seconds >= s.at[minCoverage]*longest })
	mpi := s.resource("mpi")
	v := verdict{checked: len(ranks) >= 2 && float64(len(ranks)) >= s.at[minCoverage]*float64(len(s.ranks)) && s.isDense(mpi)}
	if !v.checked {
		return v, nil
	}
	usual := median(valuesOf(ranks, rank.share))
	slow := filter(ranks, func(r rank) bool { return usual-r.share() >= s.at[mpiWait] })
	if len(slow) == 0 {
		return v, nil
	}
	slices.SortStableFunc(slow, func(a, b rank) int { return cmp.Compare(a.share(), b.share()) })
	const mostListed, mostNamed = 100, 5
	var nodes, named []string
	var numbers []int
	for i, r := range slow {
		nodes = append(nodes, r.node)
		if i < mostListed {
			numbers = append(numbers, r.number)
		}
		if i < mostNamed {
			named = append(named, strconv.Itoa(r.number))
		}
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	subject, pronoun := "rank "+named[0], "It"
	if len(slow) > mostNamed {
		named = append(named, fmt.Sprintf("%d more", len(slow)-mostNamed))
	}
	if len(slow) > 1 {
		subject, pronoun = "ranks "+words.Join(named), "They"
	}
	var period measure.Period
	for _, t := range mpi.tracks {
		for i := range t.Tallies {
			period = widen(period, t.Tallies[i].Active)
		}
	}
	own := average(valuesOf(slow, rank.share))
	f := newFinding("mpi", nodes, period, evidence{"slow_ranks": float64(len(slow)), "slow_in_mpi_pct": 100 * own, "median_in_mpi_pct": 100 * usual}).
		saying("The other ranks waited for %s, on %s. %s spent %s of the time in MPI, and a typical rank %s.",
			subject, words.Nodes(nodes), pronoun, units.FormatShare(own), units.FormatShare(usual)).
		advising("Give the slow ranks less work, or see what only they do, such as I/O. If they share a node, check it and their pinning.")
	f.Ranks = numbers
	v.add(f)
	return v, nil
}

// isDense reports whether every node has enough samples, over the time from its first activity to its last.
func (s *scorer) isDense(m *measured) bool {
	for _, t := range m.tracks {
		var samples, seconds, due float64
		for i := range t.Tallies {
			tally := &t.Tallies[i]
			samples, seconds = samples+float64(tally.Samples), seconds+tally.Seconds
			if active := tally.Active; s.part.Phase == "" {
				due += active.To.Sub(active.From).Seconds()
			}
		}
		if samples < s.at[minSamples] || seconds < s.at[minCoverage]*due {
			return false
		}
	}
	return len(m.tracks) > 0
}
