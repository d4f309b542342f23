// Package cli holds the commands of strobe.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"strobe/client/shm"
	"strobe/internal/logging"
	"strobe/internal/termtext"
	"strobe/internal/version"
	"strobe/view"
	"strobe/view/tabular"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

const description = `Monitors HPC clusters and scores their jobs.

Examples:

    strobe run -- make -j8                       # score one command, with no set-up
    strobe aggregate --config aggregate.toml     # collect from the nodes' strobed
    strobe score --data /var/lib/strobe 4211     # how did job 4211 go?`

type commands struct {
	Version kong.VersionFlag `help:"Print the version."`

	Run     runCommand     `cmd:"" group:"Jobs" help:"Monitor a command and print its scores."`
	Score   scoreCommand   `cmd:"" group:"Jobs" help:"Score a job's use of each resource, and say what to change."`
	Jobs    jobsCommand    `cmd:"" group:"Jobs" help:"List jobs, with their main scores."`
	Compare compareCommand `cmd:"" group:"Jobs" help:"Set the scores of runs side by side."`
	Summary summaryCommand `cmd:"" group:"Jobs" help:"Total use and waste by user, account, partition or application."`
	Digest  digestCommand  `cmd:"" group:"Jobs" help:"Give each user their week's waste, and the changes that would save most."`
	Report  reportCommand  `cmd:"" group:"Jobs" help:"Write a job's page as one HTML or PDF file."`
	Analyze analyzeCommand `cmd:"" group:"Jobs" help:"Find what repeats in a job, and what moves with its own metrics."`
	Record  recordCommand  `cmd:"" group:"Jobs" help:"Store the last minute of a job at 100 ms, from its nodes' flight recorders."`
	Top     topCommand     `cmd:"" group:"Jobs" help:"Watch nodes and jobs live, in the terminal."`
	Link    linkCommand    `cmd:"" group:"Jobs" help:"Print a link that opens the pages as you."`

	Query   queryCommand   `cmd:"" group:"Rows" help:"Print the stored rows of a set."`
	Sets    setsCommand    `cmd:"" group:"Rows" help:"List the sets and metrics of a store."`
	Export  exportCommand  `cmd:"" group:"Rows" help:"Write a job's rows and scores as Parquet or CSV files."`
	Sample  sampleCommand  `cmd:"" group:"Rows" help:"Print one reading of this host."`
	Import  importCommand  `cmd:"" group:"Rows" help:"Add existing data to a store."`
	Publish publishCommand `cmd:"" group:"Rows" help:"Publish a script's own values, and mark its phases."`
	Watch   watchCommand   `cmd:"" group:"Rows" help:"Print the rows of a set or reduction as they arrive."`

	Usage     usageCommand     `cmd:"" group:"Administration" help:"Set the cluster's capacity against its use, and write the monthly report."`
	Doctor    doctorCommand    `cmd:"" group:"Administration" help:"Say what this host offers, what is missing, and the fix."`
	Aggregate aggregateCommand `cmd:"" group:"Administration" help:"Take rows from nodes, and store them or relay them."`
	Tree      treeCommand      `cmd:"" group:"Administration" help:"Show who is connected where, and who is silent."`
	Health    healthCommand    `cmd:"" group:"Administration" help:"Say which nodes are sick, and why."`
	Node      nodeCommand      `cmd:"" group:"Administration" help:"List, rename and retire nodes."`
	Job       jobCommand       `cmd:"" group:"Administration" help:"Tell the local strobed that a job starts or ends."`
	Mail      mailCommand      `cmd:"" group:"Administration" help:"Send Slurm's mail about a job, with its report."`
	Policy    policyCommand    `cmd:"" group:"Administration" help:"Try policies out."`
	Keygen    keygenCommand    `cmd:"" group:"Administration" help:"Write a new cluster key."`
	Serve     serveCommand     `cmd:"" group:"Administration" help:"Serve the pages and the API for a store."`
	Token     tokenCommand     `cmd:"" group:"Administration" help:"Create, list and revoke access tokens."`
	Forget    forgetCommand    `cmd:"" group:"Administration" help:"Remove what names a user, and keep the totals."`
	Store     storeCommand     `cmd:"" group:"Administration" help:"Measure, check, compact or back up a store."`

	// These make the packages' man page and completions, from the same declarations as --help.
	Manual   manualCommand   `cmd:"" hidden:"" help:"Print the man page."`
	Complete completeCommand `cmd:"" hidden:"" help:"Print the words that could complete a command line."`
}

type dataFlag struct {
	Data string `required:"" placeholder:"DIR" help:"The store's directory."`
}

type formatFlag struct {
	Format tabular.Format `enum:"table,csv,json" default:"table" placeholder:"F" help:"Output format: table (the default), csv or json."`
}

func (f formatFlag) printer() view.Printer { return view.NewPrinter(os.Stdout, f.Format) }

// exitStatus is an error that only sets the exit status.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// grammarFor returns commands with only the one that is named, since kong takes longer to prepare them all than most
// take to run. It has them all for any other word, and for the hidden commands, which describe the rest.
func grammarFor(word string) any {
	all := reflect.TypeFor[commands]()
	version, _ := all.FieldByName("Version")
	for field := range all.Fields() {
		_, isCommand := field.Tag.Lookup("cmd")
		_, isHidden := field.Tag.Lookup("hidden")
		if isCommand && !isHidden && strings.ToLower(field.Name) == word {
			return reflect.New(reflect.StructOf([]reflect.StructField{version, field})).Interface()
		}
	}
	return &commands{}
}

func newParser(grammar any) *kong.Kong {
	return kong.Must(grammar, append(flagTypes(), kong.Name("strobe"), kong.Description(description), kong.Help(printHelp),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.WithHyphenPrefixedParameters(true),
		kong.Vars{"version": "strobe " + version.String(), "socket": shm.DefaultSocket})...)
}

// Main runs the command line, on the main thread, and returns the exit status.
func Main(args []string) int {
	adoptUserZone()
	isBare := len(args) == 0
	if isBare {
		args = []string{"--help"}
	} else if args[0] == "help" {
		args = append(args[1:], "--help")
	}
	parser := newParser(grammarFor(args[0]))
	if isBare {
		parser.Stdout, parser.Exit = os.Stderr, func(int) { os.Exit(exitUsage) }
	}
	parsed, err := parser.Parse(jobFlagToArguments(parser.Model.Node, args))
	if err == nil {
		err = checkValues(parsed)
	} else if parseErr, ok := errors.AsType[*kong.ParseError](err); ok {
		parsed = parseErr.Context
	}
	if err != nil {
		explainUsage(parsed, err)
		return exitUsage
	}
	var status exitStatus
	switch err := parsed.Run(); {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	default:
		warn("%v", err)
		return exitFailure
	}
}

// warn prints to standard error. Messages may quote text from anywhere.
func warn(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(os.Stderr, "strobe:", termtext.Escape(line))
	}
}

// examples formats the end of a command's help.
func examples(text string, lines ...string) string {
	return strings.TrimSpace(text + "\n\nExamples:\n\n    " + strings.Join(lines, "\n    "))
}

// untilSignal returns a context that ends at SIGTERM or SIGINT. A second signal
// ends the program.
func untilSignal() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop)
	return ctx
}

// survivePipe makes writing to a closed pipe an error, and not the program's
// end. Ignoring the signal instead would be inherited by children.
func survivePipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

func newLog(level slog.Level) *slog.Logger { return logging.New(os.Stderr, level) }

// printHelp corrects the synopsis of run, whose flags cannot follow its command, and adds the conventions to the overview.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	var help strings.Builder
	out := ctx.Stdout
	ctx.Stdout = &help
	err := kong.DefaultHelpPrinter(options, ctx)
	ctx.Stdout = out
	fmt.Fprint(out, strings.Replace(help.String(), "run <cmd> ... [flags]", "run [flags] -- <cmd> ...", 1))
	if ctx.Selected() == nil {
		printConventions(out)
	}
	return err
}

// checkValues refuses what an unset shell variable leaves behind, which would
// otherwise widen a query or name the wrong directory. Flags tagged freetext
// may hold anything.
func checkValues(ctx *kong.Context) error {
	for _, step := range ctx.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value == nil || value.Tag.Has("freetext") {
			continue
		}
		switch kind := value.Target.Kind(); {
		case (kind == reflect.String || kind == reflect.Slice) && value.Target.Len() == 0:
			return fmt.Errorf("%s is empty", value.ShortSummary())
		case kind == reflect.String && step.Flag != nil && strings.HasPrefix(value.Target.String(), "--"):
			return fmt.Errorf("%s needs a value, and is followed by %s", value.ShortSummary(), value.Target)
		}
	}
	return nil
}

// explainUsage prints a mistake on the command line. ctx may be nil.
func explainUsage(ctx *kong.Context, mistake error) {
	command, message := "strobe", mistake.Error()
	if ctx != nil && ctx.Selected() != nil {
		command += " " + ctx.Selected().Path()
		message = strings.TrimPrefix(message, ctx.Selected().Path()+": ")
	}
	warn("%s\nsee %s --help", message, command)
}
