package cli

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
)

// printHelp corrects the synopsis of run, whose flags cannot follow its command.
func printHelp(options kong.HelpOptions, ctx *kong.Context) error {
	var help strings.Builder
	out := ctx.Stdout
	ctx.Stdout = &help
	err := kong.DefaultHelpPrinter(options, ctx)
	ctx.Stdout = out
	fmt.Fprint(out, strings.Replace(help.String(), "run <cmd> ... [flags]", "run [flags] -- <cmd> ...", 1))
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
