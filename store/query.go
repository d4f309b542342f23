package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"strobe/internal/seq"
	"strobe/metric"
	"strobe/store/internal/catalog"
	"strobe/store/internal/damage"
	"strobe/store/internal/journal"
	"strobe/store/internal/merge"
	"strobe/store/internal/parquetfile"
	"strobe/store/internal/rollup"
)

// Query selects rows of one set. Its other fields narrow it when they are set. Package query explains the tags.
type Query struct {
	Set string `param:"set" required:"" example:"meminfo" placeholder:"S" help:"The set: cpu, meminfo, gaps, …"`
	// A metric that a node or the whole set lacks comes back as nulls.
	Metrics   []string `param:"metric" placeholder:"M" help:"Only these metrics, in this order."`
	Nodes     []string `param:"nodes" type:"hostlist" kong:"-" help:"Only the nodes of this host list."`
	Instances []string `param:"instance" name:"instance" sep:"none" placeholder:"I" help:"Only this instance. May be repeated."`
	// With FromNode and BeforeNode, several scans can share a query.
	FromNode   string `param:"from_node" kong:"-" help:"Only nodes whose names are not before this, byte by byte."`
	BeforeNode string `param:"before_node" kong:"-" help:"Only nodes whose names are before this."`
	// A roll-up gives the windows in which the ticks from From to To would lie. A To of 0 is no bound.
	From metric.Time `param:"from" placeholder:"T" help:"The first tick."`
	To   metric.Time `param:"to" placeholder:"T" help:"The last tick."`
	// Margin reaches the readings that enclose a period. An unknown interval counts as five minutes.
	Margin int `param:"margin" min:"0" max:"10" kong:"-" help:"Widen the time by this many sampling intervals, or windows, on each side."`
	// A Resolution of 0 gives raw rows. Where those that the store would give have
	// expired, it gives the finest roll-up that has not. Gaps and reduced sets have none.
	Resolution time.Duration `param:"resolution" kong:"-" help:"Allow roll-ups whose windows are no longer than this."`
	Extremes   bool          `param:"extremes" kong:"-" help:"Add the lows and highs of rolled-up rows."`
	NoLows     bool          `param:"no_lows" kong:"-" help:"Let those lows be null, which saves a quarter of the reading."`
	RawOnly    bool          `param:"raw_only" kong:"-" help:"Give no roll-ups, not even where raw rows have expired."`
	Increases  bool          `param:"increases" kong:"-" help:"Add how much counters grew in rolled-up rows, resets left out."`
	// Sums asks for the extremes of sums, beside rolled-up rows. It does not cross a network.
	Sums []SumQuery `kong:"-"`
}

// detail says what the query wants of roll-ups.
func (q *Query) detail() rollup.Detail {
	return rollup.Detail{Extremes: q.Extremes, NoLows: q.NoLows, Increases: q.Increases}
}

// Scan returns the selected rows, sorted by day, node, instance and time. Each
// series is good until the next, and must not be changed. An error ends the scan;
// that for a damaged file comes after the rows of all others.
// Of a reduced set's rows, only the highest revisions are given.
func (r *Reader) Scan(ctx context.Context, q Query) iter.Seq2[*metric.Series, error] {
	return seq.Of(func(emit func(*metric.Series) error) error {
		if r.Schema(q.Set) == nil {
			return errors.Join(r.damage...)
		}
		s := scan{Reader: r, ctx: ctx, query: q, selection: q.selection(r.Schema(q.Set)), emit: emit}
		return s.run()
	})
}

// scan is one call of Scan.
type scan struct {
	*Reader
	ctx       context.Context
	query     Query
	selection *merge.Selection
	emit      func(*metric.Series) error

	// damage has the errors of files that could not be read to their end.
	damage []error
	spills spills
	// lastWatermarks were read after one day's files were listed, and so before those of the next.
	lastWatermarks *watermarks
	// lists caches the catalog while a day is read, and missing are the files that it has and the store lacks.
	lists   map[journal.Day]catalog.List
	missing []parquetfile.Info
}

// errMoved means that the store changed between listing a day's files and opening them.
var errMoved = errors.New("the store's files keep changing")

func (s *scan) run() error {
	const attempts = 20
	days, err := s.allDays()
	if err != nil {
		return err
	}
	gone, err := s.listedDays(days)
	days = daysWithin(append(days, gone...), s.selection)
	for _, day := range days {
		if err != nil {
			break
		}
		known := len(s.damage)
		for range attempts {
			s.damage = s.damage[:known]
			err = s.readDay(day)
			if !errors.Is(err, errMoved) {
				break
			}
		}
	}
	if err != nil {
		return err
	}
	const mostNamed = 10
	err = errors.Join(append(s.damage[:min(len(s.damage), mostNamed)], s.Reader.damage...)...)
	if damage.Is(err) && !errors.Is(err, errStale) && !strings.Contains(err.Error(), damage.Advice(s.dir)) {
		return damage.Errorf(s.dir, "%w", err)
	}
	return err
}

func (s *scan) readDay(day journal.Day) error {
	defer s.spills.remove()
	s.lists, s.missing = map[journal.Day]catalog.List{}, nil
	known, begun := len(s.damage), false
	rows, err := s.plan(day)
	if err != nil {
		return err
	}
	// A merge opens all of its files before it yields a row, so one check at the first row finds any that were
	// deleted after the listing.
	moved := func() bool { return !begun && slices.ContainsFunc(s.damage[known:], s.wasRemoved) }
	for series, err := range rows {
		if err := cmp.Or(err, s.ctx.Err()); err != nil {
			return err
		} else if moved() {
			return errMoved
		}
		begun = true
		if err := s.emit(series); err != nil {
			return err
		}
	}
	if moved() {
		return errMoved
	}
	return nil
}

// wasRemoved reports whether err is about a file that was deleted after it was listed, as opposed to one that
// still exists and cannot be opened.
func (s *scan) wasRemoved(err error) bool {
	failure, ofFile := errors.AsType[*parquetfile.Error](err)
	if !ofFile || !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	files, err := failure.Info.Partition().ListWithRetired(s.dir)
	return err == nil && !slices.Contains(files, failure.Info)
}

// deferErrors ends a source at its first error, and saves the error for the end of the scan.
func (s *scan) deferErrors(source merge.Source) merge.Source {
	return func(yield func(*metric.Series, error) bool) {
		for series, err := range source {
			if err != nil {
				s.addDamage(err)
				return
			} else if !yield(series, nil) {
				return
			}
		}
	}
}

func (s *scan) addDamage(err error) {
	if failure, ofFile := errors.AsType[*parquetfile.Error](err); ofFile && slices.Contains(s.missing, failure.Info) {
		err = errMissingFile(s.dir, failure.Info.Name())
	}
	if err != nil && !slices.ContainsFunc(s.damage, func(known error) bool { return known.Error() == err.Error() }) {
		s.damage = append(s.damage, err)
	}
}

// selection resolves the query against the schema of its set.
func (q *Query) selection(schema *metric.Schema) *merge.Selection {
	if len(q.Metrics) > 0 {
		chosen := &metric.Schema{Set: q.Set, Reduces: schema.Reduces}
		for _, name := range q.Metrics {
			m := metric.Metric{Name: name, Kind: metric.Gauge}
			if i := schema.Index(name); i >= 0 {
				m = schema.Metrics[i]
			}
			chosen.Metrics = append(chosen.Metrics, m)
		}
		schema = chosen
	}
	return &merge.Selection{
		Schema: schema, From: q.From, To: cmp.Or(q.To, metric.MaxTime), Margin: q.Margin,
		Nodes: slices.Sorted(slices.Values(q.Nodes)), Instances: slices.Sorted(slices.Values(q.Instances)),
		FromNode: q.FromNode, BeforeNode: q.BeforeNode,
	}
}

// days returns the days that may hold selected raw rows.
func (r *Reader) days(selection *merge.Selection) ([]journal.Day, error) {
	days, err := r.daysWithFiles(0, selection)
	for _, segment := range r.live {
		days = append(days, segment.Days(selection.Schema.Set)...)
	}
	for _, kept := range r.manifest.Kept {
		if slices.Contains(kept.Sets, selection.Schema.Set) {
			days = append(days, kept.Days...)
		}
	}
	return daysWithin(days, selection), err
}

// dayBounds leaves a day to spare on each side, for windows that cross midnight.
func dayBounds(selection *merge.Selection) (first, last journal.Day) {
	from, to := selection.Bounds(journal.MaxInterval)
	return journal.DayOf(from) - 1, journal.DayOf(to) + 1
}

func daysWithin(days []journal.Day, selection *merge.Selection) []journal.Day {
	first, last := dayBounds(selection)
	days = slices.DeleteFunc(days, func(day journal.Day) bool { return day < first || day > last })
	slices.Sort(days)
	return slices.Compact(days)
}

// allDays returns the days that may hold selected raw rows or roll-ups. It lists raw rows first, so that it
// misses none that are rolled up and deleted meanwhile.
func (s *scan) allDays() ([]journal.Day, error) {
	days, err := s.days(s.selection)
	if err != nil || !s.mayRollUp() {
		return days, err
	}
	for _, day := range days {
		days = append(days, day+1)
	}
	for _, window := range rollup.Windows() {
		more, err := s.daysWithFiles(window, s.selection)
		if err != nil {
			return nil, err
		}
		days = append(days, more...)
	}
	return daysWithin(days, s.selection), nil
}

func (s *scan) mayRollUp() bool { return !s.query.RawOnly && hasRollUps(s.Schema(s.query.Set)) }

func hasRollUps(schema *metric.Schema) bool {
	return schema != nil && schema.Set != metric.GapSet && !metric.IsRecorded(schema.Set) && schema.Reduces == metric.Reduction{}
}

// Window returns the longest window of a roll-up that q allows, or 0.
func (q Query) Window() (longest time.Duration) {
	for _, window := range tiers() {
		if window <= q.Resolution {
			longest = window
		}
	}
	return longest
}
