package cli

import (
	"encoding/csv"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"strobe/aggregate"
	"strobe/daemon"
	"strobe/internal/testenv"
	"strobe/internal/testenv/reference"
	"strobe/query"
	"strobe/query/remote/wire"
	"strobe/score"
	"strobe/score/findings"
	"strobe/view"
	"strobe/view/mail"
	"strobe/view/tabular"
)

func TestReferenceOfCommands(t *testing.T) {
	p := reference.New(t)
	model := newParser(&commands{}).Model
	var index [][]string
	for _, command := range model.Leaves(true) {
		link := "[" + reference.Code(command.Path()) + "](" + reference.Anchor("strobe "+command.Path()) + ")"
		index = append(index, []string{link, command.Help})
	}
	p.Table([]string{"Command", "Purpose"}, index)
	for _, c := range conventions() {
		p.Paragraph("## %s\n\n%s", c.title, reference.Plain(c.text))
		if c.forms != "" {
			p.Paragraph("```text\n%s\n```", c.forms)
		}
	}
	for _, command := range model.Leaves(true) {
		describeCommand(p, command)
	}
	p.Check("commands.md", "strobe")
}

func describeCommand(p *reference.Part, command *kong.Node) {
	detail, examples, _ := strings.Cut(command.Detail, "Examples:")
	p.Paragraph("## strobe %s\n\n%s", command.Path(), reference.Plain(strings.TrimSpace(command.Help+" "+detail)))
	var rows [][]string
	for _, argument := range command.Positional {
		rows = append(rows, []string{reference.Code(argument.Summary()), reference.Plain(argument.Help)})
	}
	for _, flag := range command.Flags {
		if flag.Hidden {
			continue
		}
		names := []string{flag.String()}
		for _, alias := range flag.Aliases {
			names = append(names, "--"[:min(2, len(alias))]+alias)
		}
		help := reference.Plain(strings.TrimSuffix(flag.Help, timeHelp))
		if flag.Required && help != "" {
			help += " Required."
		}
		rows = append(rows, []string{reference.Code(names...), help})
	}
	p.Table([]string{"Argument or flag", "Meaning"}, rows)
	p.Paragraph("```sh\n%s\n```", strings.TrimSpace(strings.ReplaceAll(examples, "\n    ", "\n")))
}

func TestReferenceOfKeys(t *testing.T) {
	p, node := reference.New(t), daemon.DefaultConfig()
	p.Keys("", node)
	p.Paragraph("### `[samplers.NAME]`\n\nEach sampler has these keys. NAME is that of its set in the [metric reference](metrics.md). Some have further keys, which follow.")
	p.Keys("samplers.NAME", node.Samplers["cpu"][0])
	for _, name := range slices.Sorted(maps.Keys(node.Samplers)) {
		for _, own := range node.Samplers[name][1:] {
			p.Paragraph("### `[samplers.%s]`", name)
			p.Keys("samplers."+name, own)
		}
	}
	p.Check("configuration.md", "strobed.toml")

	p = reference.New(t)
	p.Keys("", aggregatorFile{Config: aggregate.DefaultConfig()})
	p.Check("configuration.md", "aggregate.toml")

	p = reference.New(t)
	p.Keys("", mail.DefaultConfig())
	p.Check("configuration.md", "mail.toml")
}

func TestReferenceOfFields(t *testing.T) {
	p := reference.New(t)
	object := func(heading string, value any, introduction string) reference.Object {
		return reference.Object{Heading: heading, Introduction: introduction, Value: value}
	}
	p.Fields(
		object("score", score.Report{}, "`strobe score` and the route `jobs/{ref}/score` give a report, and `strobe compare` gives one for each run."),
		object("comparison", score.Comparison{}, "In `strobe compare`, the report of the slower run also has the field `comparison`."),
		object("jobs", query.JobList{}, "This is the answer of the route `jobs`. `strobe jobs` prints each of its `jobs` as a line."),
		object("scores", score.Digest{}, "These are a run's chief scores, as a list of jobs or of an array's tasks has them."),
		object("summary", query.Summary{}, "This is the answer of the route `summary`. `strobe summary` prints each of its `rows` as a line."),
		object("usage", query.Usage{}, "This is the answer of the route `usage`. "+
			"`strobe usage` prints the `total`, or with `--by` each of the `rows`, as a line that also has `currency`, and has its `reasons` as one string."),
		object("health", query.Health{}, "This is the answer of the route `health`. `strobe health` prints each of its `nodes` as a line."),
		object("rows", wire.WatchLine{}, "Each line of the routes `rows` and `watch` has one of these fields, or else `error` if the answer failed after it had begun."),
		object("firing", aggregate.Firing{}, "A policy's webhook gets this as its body, and its command on standard input. `strobe policy dry-run` prints it. "+
			"A command also gets each field but `values` in [its environment](configuration.md#environment-variables)."),
	)
	p.Paragraph("## Resources\n\nA report may have these: %s. [Scores](../users/scores.md) says how each is measured.", reference.Code(score.ResourceNames()...))
	var conditions [][]string
	for _, name := range findings.ConditionNames() {
		conditions = append(conditions, []string{reference.Code(name), reference.Constant[findings.Conditions](p, name)})
	}
	p.Paragraph("## Conditions\n\nThese are the names in a report's `conditions`. One that is unknown is left out.")
	p.Table([]string{"Name", "Meaning"}, conditions)
	p.Check("fields.md", "json")
}

// csvColumns describes the columns that are not, or not quite, the JSON fields of the same names. Each is a pattern and its meaning.
var csvColumns = map[string][][2]string{
	"score": {
		{"job_id|cluster|user|name|start|end|node_count", "Those of `job`."},
		{"reasons", "Each reason once, after the figures that it explains, with `;` between them."},
		{"job_(wasted_node_hours|energy_.*|coverage_pct)|provisional", "Those of the whole report, repeated on each line."},
		{"job_findings", "The kinds of the report's findings."},
		{"findings", "Each finding's kind, message and advice, with `|` between findings. One is on the first line of its resource, or else on the first line of all."},
	},
	"jobs": {
		{"findings|wasted_node_hours|energy_joules|coverage_pct|shared", "Those of `scores`."},
		{`\w+\.\w+`, "Those of `scores.figures`. A figure that the list is sorted by is added."},
		{`time_\w+_seconds`, "The time limit, how long the job ran, and the limit to ask for."},
		{`memory_\w+_bytes`, "The same for the memory of one node. What it used is the highest peak of any node."},
		{`[cg]pus_\w+`, "The same for the CPUs and GPUs of one node."},
		{`memory_\w+_per_cpu`, "The memory divided by `cpus_requested`."},
		{"label", "The name that users know, such as `9_13`."},
	},
	"summary": {{"user", "The `key`, named after `--by`."}},
	"usage":   {{"month", "The `key`, named after `--by`."}, {"currency", "That of the `tariff`."}, {"reasons", "The reasons, as sentences."}},
	"health":  {{"reasons", "The reasons, with `;` between them."}},
}

func TestReferenceOfCSV(t *testing.T) {
	p := reference.New(t)
	for _, table := range []struct {
		command, line string
		fields        any
		print         func(view.Printer) error
	}{
		{"score", "[resource](#scoreresources)", score.Resource{}, func(p view.Printer) error { return p.Score(&score.Report{}) }},
		{"jobs", "[run](#jobsjobs)", query.ListedJob{}, func(p view.Printer) error { return p.Jobs(nil, "") }},
		{"summary", "[row](#summaryrows)", query.SummaryRow{}, func(p view.Printer) error { return p.Summary(&query.SummaryQuery{By: "user"}, nil) }},
		{"usage", "[row](#usagerows)", query.UsageRow{}, func(p view.Printer) error { return p.Usage(&query.Usage{By: "month"}) }},
		{"health", "[node](#healthnodes)", query.NodeHealth{}, func(p view.Printer) error { return p.Health(&query.Health{}) }},
	} {
		var out strings.Builder
		testenv.Check(t, table.print(view.Printer{Out: &out, Format: tabular.CSV}))
		columns := testenv.Must(csv.NewReader(strings.NewReader(out.String())).Read())
		p.Paragraph("### CSV of %s\n\nThere is a line for each %s, with these columns: %s.", table.command, table.line, reference.Code(columns...))
		var rows [][]string
		described := p.FieldNames(table.fields)
		for _, differing := range csvColumns[table.command] {
			pattern := regexp.MustCompile("^(" + differing[0] + ")$")
			names := slices.DeleteFunc(slices.Clone(columns), func(name string) bool { return !pattern.MatchString(name) })
			if len(names) == 0 {
				t.Errorf("the CSV of %s has no column %s", table.command, differing[0])
			}
			rows = append(rows, []string{reference.Code(names...), differing[1]})
			described = append(described, names...)
		}
		for _, name := range columns {
			if !slices.Contains(described, name) {
				t.Errorf("the column %s in the CSV of %s has no description", name, table.command)
			}
		}
		p.Table([]string{"Column", "Meaning"}, rows)
	}
	p.Check("fields.md", "csv")
}
