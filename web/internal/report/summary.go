package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"strobe/internal/version"
	"strobe/query"
	"strobe/score"
)

// mostRows bounds the tables of steps and events.
const mostRows = 100

// summary is all of a report but its plots, as text.
type summary struct {
	Title, Name, Footer string
	Facts               []string
	Findings            []finding
	Tiles               []tile
	Scores              table
	Tables              []table
}

type finding struct {
	Title, Message, Advice, Where string
	// Clear marks the one that says that there are none.
	Clear bool
}

type tile struct{ Label, Value string }

type table struct {
	Title    string
	Headings []string
	Rows     [][]string
	Notes    []string
	// numeric has the columns that are aligned right.
	numeric []int
}

func summarize(page *query.JobPage) summary {
	r, job := page.Report, &page.Report.Job
	s := summary{
		Title: "Job " + job.ID, Name: text(job.Name), Footer: "Job " + page.Reference + " · Strobe " + version.String(),
		Facts: []string{between(page.Whole.From, page.Whole.To)}, Findings: findings(r), Scores: scores(r),
		Tiles: []tile{
			{"Duration", length(r.DurationSeconds)}, {"Nodes", strconv.Itoa(len(job.Nodes))}, {"Wasted node-hours", ifKnown(r.WastedNodeHours, number)},
			{"Energy", ifKnown(r.EnergyJoules, energy)}, {"Coverage", ifKnown(r.CoveragePct, percent)},
		},
	}
	if r.EnergyEstimated {
		s.Tiles[3].Label = "Energy, estimated"
	}
	if job.Running {
		s.Facts = append(s.Facts, "still running")
	}
	for _, fact := range []struct {
		name  string
		value *string
	}{
		{"user", job.User}, {"account", job.Account}, {"partition", job.Partition}, {"cluster", job.Cluster},
		{"application", job.Application}, {"state", job.State}, {"exit code", job.ExitCode},
	} {
		if fact.value != nil {
			s.Facts = append(s.Facts, fact.name+" "+*fact.value)
		}
	}
	if r.Damaged {
		s.Facts = append(s.Facts, score.DamageWarning)
	}
	for _, t := range []table{earlierRuns(page), steps(page), groups(r), events(page)} {
		if len(t.Rows) > mostRows {
			t.Rows, t.Notes = t.Rows[:mostRows], []string{fmt.Sprintf("The first %d of %d.", mostRows, len(t.Rows))}
		}
		if len(t.Rows) > 0 {
			s.Tables = append(s.Tables, t)
		}
	}
	return s
}

func findings(r *score.Report) []finding {
	if len(r.Findings) == 0 {
		none := finding{Title: "No findings", Clear: true, Where: "There was too little data to check for any."}
		if len(r.Checked) > 0 {
			none.Where = "Checked for: " + strings.ReplaceAll(strings.Join(r.Checked, ", "), "_", " ") + "."
		}
		return []finding{none}
	}
	var list []finding
	for _, f := range r.Findings {
		where := between(f.From, f.To)
		if len(f.Nodes) > 1 && len(f.Nodes) == len(r.Job.Nodes) {
			where = fmt.Sprintf("All %d nodes · %s", len(f.Nodes), where)
		} else if len(f.Nodes) > 0 {
			where = nodeList(f.Nodes) + " · " + where
		}
		list = append(list, finding{Title: words(f.Kind), Message: f.Message, Advice: f.Advice, Where: where})
	}
	return list
}

func scores(r *score.Report) table {
	t := table{Title: "Scores", Headings: []string{"Resource", "Usage", "Peak", "Balance", "Limit", "Coverage"}, numeric: []int{1, 2, 3, 4, 5}}
	var notes []string
	mark := func(note string) string {
		if note == "" {
			return ""
		}
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
		return fmt.Sprintf(" (%c)", 'a'+slices.Index(notes, note))
	}
	for _, res := range r.Resources {
		inUnit := func(value float64) string { return amount(value, res.Unit) }
		scored := func(figure, sign string, pct *float64, score *int, instead *float64) string {
			if pct == nil || score == nil {
				return ifKnown(instead, inUnit) + mark(res.Reasons[figure])
			}
			return strings.Replace(fmt.Sprintf("%s%s [%d]", sign, percent(*pct), *score), "±<", "<", 1)
		}
		name := titled(words(res.Name), res.Instance)
		if res.Shared {
			name += mark("measured on nodes shared with other jobs, whose use is included")
		}
		if res.Reduced {
			name += mark("scored from reductions, which average out short bursts")
		}
		t.Rows = append(t.Rows, []string{
			name, scored("usage_pct", "", res.UsagePct, res.UsageScore, res.UsageValue), scored("peak_pct", "", res.PeakPct, res.PeakScore, res.PeakValue),
			scored("sigma_pct", "±", res.SigmaPct, res.BalanceScore, nil),
			ifKnown(res.Limit, inUnit) + mark(res.Reasons["limit"]), ifKnown(res.CoveragePct, percent) + mark(res.Reasons["coverage_pct"]),
		})
	}
	t.Notes = []string{"Usage (the mean while active) and peak are shares of a node's limit, scored [1] to [10]. Balance is the spread between nodes; [10] is even."}
	for i, note := range notes {
		t.Notes = append(t.Notes, fmt.Sprintf("(%c) %s", 'a'+i, note))
	}
	return t
}

func earlierRuns(page *query.JobPage) table {
	t := table{
		Title: "This run and earlier ones of the same name", numeric: []int{2, 3, 4, 5, 6},
		Headings: []string{"Job", "Start", "Duration", "Nodes", "CPU usage", "Memory peak", "Energy", "Findings"},
	}
	if len(page.Earlier) == 0 {
		return t
	}
	for _, job := range slices.Insert(slices.Clone(page.Earlier), 0, query.ListedJob{JobSummary: page.Report.Job, Scores: new(page.Report.Digest())}) {
		took, digest := "running", score.Digest{Findings: []string{"not scored yet"}}
		if job.End != nil {
			took = length(job.End.Sub(job.Start).Seconds())
		}
		if job.Scores != nil {
			digest = *job.Scores
		}
		figure := func(resource, name string) string {
			if pct, known := digest.Figures[resource][name]; known {
				return percent(pct)
			}
			return unknown
		}
		t.Rows = append(t.Rows, []string{
			job.ID, moment(job.Start), took, strconv.Itoa(len(job.Nodes)), figure("cpu", "usage_pct"), figure("memory", "peak_pct"),
			ifKnown(digest.EnergyJoules, energy), strings.ReplaceAll(strings.Join(digest.Findings, ", "), "_", " "),
		})
	}
	return t
}

func steps(page *query.JobPage) table {
	t := table{Title: "Steps", Headings: []string{"Step", "Name", "Start", "Duration", "Nodes"}, numeric: []int{3, 4}}
	for _, step := range page.Steps {
		nodes := unknown
		if len(step.Nodes) > 0 {
			nodes = strconv.Itoa(len(step.Nodes))
		}
		t.Rows = append(t.Rows, []string{step.ID, step.Name, moment(step.Start), length(step.End.Sub(step.Start).Seconds()), nodes})
	}
	return t
}

func groups(r *score.Report) table {
	t := table{Title: "Nodes that behaved alike", Headings: []string{"Nodes", "Which", "Differ in"}}
	if len(r.Groups) > 1 {
		for _, g := range r.Groups {
			t.Rows = append(t.Rows, []string{strconv.Itoa(len(g.Nodes)), nodeList(g.Nodes), strings.ReplaceAll(strings.Join(g.Differs, ", "), "_", " ")})
		}
	}
	return t
}

func events(page *query.JobPage) table {
	t := table{Title: "Events", Headings: []string{"Time", "Node", "Policy", "What"}}
	for _, e := range page.Events {
		t.Rows = append(t.Rows, []string{moment(e.Time), e.Node, strings.TrimSpace(e.Policy + " " + e.Instance), e.Message})
	}
	return t
}
