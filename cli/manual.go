package cli

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

type manualCommand struct{}

const manualHead = `.TH STROBE 1 "" Strobe "User Commands"
.SH NAME
strobe \- monitor HPC clusters and score their jobs
.SH SYNOPSIS
.B strobe
.I COMMAND
.RI [ FLAGS ]
.SH DESCRIPTION
Results go to standard output, and all else to standard error.
Times are RFC 3339 in UTC.
.SH COMMANDS
`

const manualFoot = `.SH FILES
.TP
.I /etc/strobe/client.toml
The server that is asked when neither \-\-data nor \-\-server is given.
.TP
.IR /etc/strobe/aggregate.toml ", " /etc/strobe/aggregate.conf.d/*.toml
An aggregator's configuration.
.TP
.I /usr/share/doc/strobe/docs
The manual.
.SH EXIT STATUS
0 for success, 1 for failure and 2 for wrong usage.
.SH SEE ALSO
.BR strobed (8)
`

func (*manualCommand) Run(ctx *kong.Context) error {
	var page strings.Builder
	for _, command := range ctx.Model.Leaves(true) {
		fmt.Fprintf(&page, ".SS strobe %s\n%s\n", roff(strings.TrimSuffix(command.Summary(), " [flags]")), roff(command.Help))
		detail, examples, _ := strings.Cut(command.Detail, "Examples:")
		detail = strings.TrimSpace(detail)
		if detail != "" {
			fmt.Fprintln(&page, roff(detail))
		}
		for _, argument := range command.Positional {
			fmt.Fprintf(&page, ".TP\n\\fI%s\\fR\n%s\n", roff(argument.Summary()), roff(argument.Help))
		}
		for _, flag := range command.Flags {
			if !flag.Hidden {
				fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n%s\n", roff(flag.String()), roff(flag.Help))
			}
		}
		fmt.Fprintf(&page, ".PP\n.EX\n%s\n.EE\n", roff(strings.Trim(examples, "\n")))
	}
	_, err := fmt.Print(manualHead, page.String(), manualFoot)
	return err
}

// roff keeps text from being read as requests, and flags' dashes from becoming hyphens.
func roff(text string) string {
	var out strings.Builder
	for i, r := range text {
		if i == 0 || text[i-1] == '\n' {
			out.WriteString(`\&`)
		}
		if escape, special := map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '`': `\(ga`}[r]; special {
			out.WriteString(escape)
		} else if r > 127 {
			fmt.Fprintf(&out, `\[u%04X]`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
