package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"strobe/internal/termtext"
	"strobe/view/tabular"
)

// What doctor says of each thing.
const (
	statusWorking = "working"
	statusAbsent  = "absent"
	statusOff     = "off"
	statusUnset   = "unset"
	statusBlocked = "blocked"
	statusFailing = "failing"
)

type diagnosis struct{ check, status, detail, fix string }

func (d diagnosis) isFault() bool { return d.status == statusBlocked || d.status == statusFailing }

func printDiagnoses(format tabular.Format, results []diagnosis) error {
	if format == tabular.Table {
		return printChecklist(results)
	}
	out := tabular.New(os.Stdout, format, "check", "status", "detail", "fix")
	for _, d := range results {
		if err := out.TextRow(d.check, d.status, d.detail, d.fix); err != nil {
			return err
		}
	}
	return out.Flush()
}

// printChecklist wraps details to fit a terminal. Elsewhere a check keeps to one line, for grep.
func printChecklist(results []diagnosis) error {
	const narrowest = 30
	checkWidth := 0
	var faults []string
	for _, d := range results {
		checkWidth = max(checkWidth, len(d.check))
		if d.isFault() {
			faults = append(faults, d.check)
		}
	}
	columns, _, _ := term.GetSize(int(os.Stdout.Fd()))
	out := bufio.NewWriter(os.Stdout)
	for _, d := range append([]diagnosis{{"check", "status", "detail", ""}}, results...) {
		head := fmt.Sprintf("%-*s  %-*s  ", checkWidth, d.check, len(statusWorking), d.status)
		lines := []string{termtext.Escape(d.detail)}
		if d.fix != "" {
			lines = append(lines, "to fix: "+termtext.Escape(d.fix))
		}
		separator := "; "
		if room := columns - len(head); room >= narrowest {
			lines, separator = wrap(lines, room), "\n"+strings.Repeat(" ", len(head))
		}
		if d.isFault() && wantsColor(os.Stdout) {
			head = "\x1b[1;31m" + head + "\x1b[0m"
		}
		fmt.Fprintln(out, head+strings.Join(lines, separator))
	}
	err := out.Flush()
	if len(faults) > 0 {
		warn("needs attention: %s", strings.Join(faults, ", "))
	}
	return err
}

// wrap breaks paragraphs at blanks. A longer word, such as a path, stays whole.
func wrap(paragraphs []string, width int) (lines []string) {
	for _, paragraph := range paragraphs {
		for i, word := range strings.Fields(paragraph) {
			if last := len(lines) - 1; i > 0 && utf8.RuneCountInString(lines[last]+word) < width {
				lines[last] += " " + word
			} else {
				lines = append(lines, word)
			}
		}
	}
	return lines
}
