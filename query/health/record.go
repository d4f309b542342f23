package health

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"

	"strobe/internal/seq"
	"strobe/internal/words"
	"strobe/metric"
	"strobe/query"
	"strobe/query/storedscore"
	"strobe/score"
	"strobe/score/findings"
	"strobe/store"
)

const (
	jobsCountFor = 14 * 24 * time.Hour
	// recordLength is how many of a node's latest jobs are looked at.
	recordLength = 12
	// mostNodeHours bounds the scoring of jobs that have no stored scores.
	mostNodeHours = 2000
)

// entry is one job in a node's record.
type entry struct {
	job      string
	period   metric.Period
	wasNamed bool
	// chance is that of being named if all of the job's nodes are alike.
	chance float64
}

func newEntry(run *store.Run, wasNamed bool, chance float64) entry {
	return entry{run.Reference(), metric.Period{From: run.Start, To: run.End}, wasNamed, chance}
}

// addRecords names the nodes that were the slowest in too many of their jobs, or that held up several.
func (c *checkup) addRecords(ctx context.Context, from metric.Time) error {
	records, incidents, err := c.readRecords(ctx, from)
	if err != nil {
		return err
	}
	for node, ofNode := range incidents {
		if records[node] == nil {
			c.markChecked(node, "jobs")
		}
		c.addSuspicion(node, ofNode)
	}
	for node, record := range records {
		c.markChecked(node, "jobs")
		if !standsOut(record) {
			continue
		}
		e := query.Evidence{Kind: "slowest", Verdict: query.Suspect}
		var period metric.Period
		for _, job := range record {
			if job.wasNamed {
				e.Jobs, period = append(e.Jobs, job.job), period.Widen(job.period)
			}
		}
		e.From, e.To = period.From, period.To
		e.Message = fmt.Sprintf("%s was the slowest in %d of its last %d jobs", node, len(e.Jobs), len(record))
		c.add(node, e)
	}
	return nil
}

// readRecords returns each node's jobs, the latest first, but for those in which it was the first node.
// Its incidents are from the same time, and include jobs of any size.
func (c *checkup) readRecords(ctx context.Context, from metric.Time) (map[string][]entry, map[string][]incident, error) {
	records, incidents := map[string][]entry{}, map[string][]incident{}
	if len(c.nodes) == 0 {
		return records, incidents, nil
	}
	wants := func(node string) bool { return c.byName[node] != nil && len(records[node]) < recordLength }
	jobs := store.JobQuery{From: from, To: c.answer.To, Running: new(false), Damaged: c.answer.Damage.Add}
	if len(c.nodes) < len(c.names.Reporting()) {
		jobs.Nodes = c.nodes
	}
	paces, complete := paceReader{checkup: c}, 0
	for run, err := range store.LatestFirst(ctx, c.runsOn(wants), jobs) {
		if err != nil {
			return nil, nil, err
		}
		nodes := run.Nodes()
		if run.End > c.answer.To || !slices.ContainsFunc(nodes, wants) {
			continue
		}
		found := paces.of(ctx, &run)
		for _, node := range nodes {
			if wants(node) && len(found.Suspects) > 0 {
				incidents[node] = append(incidents[node], newIncident(&run, node, len(nodes), found.Suspects))
			}
			if !wants(node) || found.Pace == nil || node == found.Pace.First {
				continue
			}
			records[node] = append(records[node], newEntry(&run, node == found.Pace.Slowest, 1/float64(found.Pace.Nodes)))
			if !wants(node) {
				complete++
			}
		}
		if complete == len(c.nodes) {
			break
		}
	}
	if paces.skipped > 0 {
		c.note("the nodes' records lack %s with no stored scores; a root on this store would score them", words.Count(paces.skipped, "job"))
	}
	return records, incidents, ctx.Err()
}

// RecordFigure names the figure in the run table that is 1 for a run of which MayEnterRecords is true.
const RecordFigure = "in_records"

// MayEnterRecords reports whether a run can add to any node's record. The digest is its stored one, or nil.
func MayEnterRecords(run *store.Run, digest *score.Digest) bool {
	if digest == nil {
		return len(run.Nodes()) >= findings.FewestCompared
	}
	return digest.Pace != nil || len(digest.Suspects) > 0
}

// runsOn is the view's Runs, less those that the run table shows to add nothing to the record of a wanted node. Those are nearly all.
func (c *checkup) runsOn(wants func(node string) bool) func(context.Context, store.JobQuery) iter.Seq2[store.Run, error] {
	columns := store.RunColumns{Fields: store.JobHolding, Figures: []string{RecordFigure}, Version: c.TableVersion}
	columns.NeedsWhole = func(row *store.RunRow) bool {
		return row.Figures[0] == 1 && slices.ContainsFunc(row.Job.Nodes(), wants)
	}
	return func(ctx context.Context, q store.JobQuery) iter.Seq2[store.Run, error] {
		return seq.Of(func(emit func(store.Run) error) error {
			return seq.Each(store.RunRows(ctx, c.View, q, columns), func(row *store.RunRow) error {
				if row.Run == nil {
					return nil
				}
				return emit(*row.Run)
			})
		})
	}
}

// paceReader prefers stored scores, since scoring a job reads the rows of all its nodes.
type paceReader struct {
	*checkup
	nodeHours float64
	skipped   int
}

// blame is the part of a job's digest that is about single nodes.
type blame struct {
	Pace     *findings.Pace     `json:"pace"`
	Suspects []findings.Suspect `json:"suspects"`
}

func (p *paceReader) of(ctx context.Context, run *store.Run) blame {
	var found blame
	stored, nodes := storedscore.Listed(run), len(run.Nodes())
	// Small jobs are many, and few of them have a suspect.
	if nodes < findings.FewestCompared && !bytes.Contains(stored, []byte(`"suspects"`)) {
		return blame{}
	}
	if stored != nil && json.Unmarshal(stored, &found) == nil {
		return found
	}
	// A running root is about to score it, and its nodes should not all do so at once.
	if p.Tree != nil {
		return blame{}
	}
	p.nodeHours += float64(nodes) * run.End.Sub(run.Start).Hours()
	if p.nodeHours > mostNodeHours {
		p.skipped++
		return blame{}
	}
	scores, err := p.Score(ctx, run)
	if err != nil {
		p.answer.Damage.Add(err)
		return blame{}
	}
	return blame{scores.Pace, scores.Suspects}
}

// standsOut reports whether a node was the slowest in half of its jobs, in one of the latest, and more often than chance explains.
func standsOut(record []entry) bool {
	const fewestTimes, latest, mostChance = 4, 3, 1e-3
	times := timesNamed(record)
	isRecent := timesNamed(record[:min(len(record), latest)]) > 0
	return times >= fewestTimes && 2*times >= len(record) && isRecent && chanceOf(record) < mostChance
}

func timesNamed(record []entry) int {
	times := 0
	for _, job := range record {
		if job.wasNamed {
			times++
		}
	}
	return times
}

// chanceOf returns that of a node like the others being named as often, or more.
func chanceOf(record []entry) float64 {
	// odds[k] is the chance of being named in just k of the jobs so far.
	odds := make([]float64, len(record)+1)
	odds[0] = 1
	for i, job := range record {
		for k := i + 1; k > 0; k-- {
			odds[k] = odds[k]*(1-job.chance) + odds[k-1]*job.chance
		}
		odds[0] *= 1 - job.chance
	}
	var chance float64
	for _, p := range odds[timesNamed(record):] {
		chance += p
	}
	return chance
}
