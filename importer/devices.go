package importer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"strobe/metric"
	"strobe/store"
)

// deviceCheck refuses a series whose rows come from several devices. As successive
// samples they would give false rates. It looks at sorted rows, so their order in the files is of no account.
type deviceCheck struct {
	// isLDMS is set for files in which one node often has a row for each device, and counters pass for gauges.
	isLDMS bool
	// guessedTick is set if the spacing of the rows decided which ones are separate samples.
	guessedTick bool
}

// stretch is successive rows of one node and instance.
type stretch struct {
	schema *metric.Schema
	// declared marks the columns that Strobe gives a meaning.
	declared       []bool
	node, instance string
	times          []metric.Time
	columns        [][]metric.Value
}

func (c deviceCheck) checkSet(ctx context.Context, rows *store.Reader, set string) error {
	schema := rows.Schema(set)
	const mostValues = 1 << 20
	mostRows := min(4096, mostValues/len(schema.Metrics))
	held := stretch{schema: schema, columns: make([][]metric.Value, len(schema.Metrics))}
	for _, m := range schema.Metrics {
		_, declared := declaration(set, m.Name)
		held.declared = append(held.declared, declared)
	}
	for s, err := range rows.Scan(ctx, store.Query{Set: set, Metrics: metric.Names(schema.Metrics), To: metric.MaxTime}) {
		if err != nil {
			return err
		}
		for i := range s.Len() {
			if s.Node != held.node || s.Instance != held.instance || len(held.times) == mostRows {
				if err := c.check(&held); err != nil {
					return err
				}
				held.reset(s.Node, s.Instance)
			}
			// In a file that is not LDMS's, only Strobe writes offsets, and it names the instances too.
			if c.isLDMS || s.Offsets[i] == metric.NoOffset {
				held.add(s, i)
			}
		}
	}
	return c.check(&held)
}

func (s *stretch) reset(node, instance string) {
	s.node, s.instance, s.times = node, instance, s.times[:0]
	for column := range s.columns {
		s.columns[column] = s.columns[column][:0]
	}
}

func (s *stretch) add(from *metric.Series, i int) {
	s.times = append(s.times, from.At(i))
	for column := range s.columns {
		s.columns[column] = append(s.columns[column], from.Value(i, column))
	}
}

func (c deviceCheck) check(s *stretch) error {
	if len(s.times) < 2 {
		return nil
	}
	refuse := func(evidence, advice string) error {
		return fmt.Errorf("nothing was imported: the rows of set %s, node %s, instance %q from %s seem to be of several devices, as %s; "+
			"%s; if they are successive samples of one, give --as-samples", s.schema.Set, s.node, s.instance, s.times[0], evidence, advice)
	}
	bursts := findBursts(s.times)
	falling := s.fallingCounter()
	for column, m := range s.schema.Metrics {
		if c.namesDevices(s, column, bursts.found(), falling != "") {
			return refuse("the column "+m.Name+" tells them apart", "if so, give --instance "+m.Name)
		}
	}
	const advice = "name the column that tells them apart with --instance"
	switch {
	case bursts.found() && falling != "":
		return refuse("they come in bursts, and the counter "+falling+" keeps falling", advice)
	case c.guessedTick && bursts.found() && (bursts.brief || bursts.regular):
		return refuse("they come in bursts", advice+", or give the --interval of their ticks")
	}
	return nil
}

// namesDevices weighs the evidence that a column names devices. A state or a small
// gauge may take turns by chance, so the less a column looks like a name, the more it takes.
func (c deviceCheck) namesDevices(s *stretch, column int, inBursts, counterFalls bool) bool {
	m := s.schema.Metrics[column]
	isText, isNamed := m.Type == metric.Text, isDeviceName(m.Name)
	mayBeNumber := m.Type != metric.Float && m.Kind == metric.Gauge && (isNamed || counterFalls)
	if !isText && !mayBeNumber || s.declared[column] {
		return false
	}
	turns := findTurns(s.times, s.columns[column])
	switch {
	case turns.most < 2:
		return false
	case isText && isNamed && s.instance == "":
		return true
	case turns.rounds == 1:
		return c.guessedTick && s.times[len(s.times)-1].Sub(s.times[0]) < time.Second
	case turns.alike*4 < (turns.rounds-1)*3:
		return false
	}
	return inBursts || counterFalls || turns.rounds >= 3 && (isNamed || c.isLDMS)
}

var deviceWords = strings.Fields(`adapter card channel component core cpu dev device disk drive filesystem fs gpu hca
	iface ifname interface llite mdc mdt mount mountpoint nic osc ost pool port rank sensor socket target volume`)

// isDeviceName reports whether a column has a name such as disk, gpu_id or list_device_name.
func isDeviceName(name string) bool {
	for _, suffix := range []string{"_id", "_idx", "_index", "_name", "_num", "_number", "_point", "_uuid"} {
		if stem, found := strings.CutSuffix(name, suffix); found {
			return slices.Contains(deviceWords, stem[strings.LastIndexByte(stem, '_')+1:])
		}
	}
	return slices.Contains(deviceWords, name)
}

// turns describes a column as rounds, each of which ends before a value would repeat.
// "a b b a a b" has three rounds, of which two are like the one before.
type turns struct {
	rounds int
	// alike counts the rounds that have the same values as the one before, and at least two.
	alike int
	// most is the size of the largest round.
	most int
}

func findTurns(times []metric.Time, values []metric.Value) turns {
	var t turns
	round, before := map[metric.Value]metric.Time{}, map[metric.Value]metric.Time{}
	endRound := func() {
		t.rounds++
		t.most = max(t.most, len(round))
		if len(round) > 1 && maps.EqualFunc(round, before, func(_, _ metric.Time) bool { return true }) {
			t.alike++
		}
		round, before = before, round
		clear(round)
	}
	for i, value := range values {
		if value.IsNull() {
			continue
		}
		if at, seen := round[value]; seen && at != times[i] { // the same row may be in the files twice
			endRound()
		}
		round[value] = times[i]
	}
	// The files may end within a round.
	if len(round) >= len(before) {
		endRound()
	}
	return t
}

// fallingCounter names a counter that falls more than once, and more often than resets explain.
func (s *stretch) fallingCounter() string {
	const mostDevices = 256
	for column, m := range s.schema.Metrics {
		if m.Kind != metric.Counter {
			continue
		}
		falls, previous := 0, 0.0
		for _, value := range s.columns[column] {
			if x, known := value.Float(); known {
				if x+float64(m.Slack) < previous {
					falls++
				}
				previous = x
			}
		}
		if falls > 1 && falls*mostDevices >= len(s.times) {
			return m.Name
		}
	}
	return ""
}

// bursts describes rows that come close together, with pauses that take most of the time.
type bursts struct {
	count int
	// brief ones last under a second on average. regular ones are at least three, of one size and evenly spaced.
	brief, regular bool
}

func (b bursts) found() bool { return b.count > 1 }

func findBursts(times []metric.Time) bursts {
	times = slices.Compact(slices.Sorted(slices.Values(times)))
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i].Sub(times[i-1]))
	}
	if len(gaps) < 3 {
		return bursts{}
	}
	leastPause := 3 * slices.Sorted(slices.Values(gaps))[len(gaps)/4]
	var busy, paused time.Duration
	var pauses []time.Duration
	sizes := []int{1}
	for _, gap := range gaps {
		if gap < leastPause {
			busy += gap
			sizes[len(sizes)-1]++
		} else {
			paused += gap
			pauses = append(pauses, gap)
			sizes = append(sizes, 1)
		}
	}
	if paused <= busy {
		return bursts{}
	}
	var b bursts
	for _, size := range sizes {
		if size > 1 {
			b.count++
		}
	}
	b.brief = busy < time.Duration(b.count)*time.Second
	b.regular = b.count >= 3 && slices.Min(sizes) == slices.Max(sizes) && slices.Max(pauses) < slices.Min(pauses)*5/4
	return b
}
