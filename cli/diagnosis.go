package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"strobe/daemon/doctor"
	"strobe/internal/termtext"
	"strobe/view/tabular"
)

func printDiagnoses(format tabular.Format, results []doctor.Check) error {
	if format == tabular.Table {
		return printChecklist(results)
	}
	out := tabular.New(os.Stdout, format, "check", "status", "detail", "fix")
	for _, d := range results {
		if err := out.TextRow(d.Name, d.Status, d.Detail, d.Fix); err != nil {
			return err
		}
	}
	return out.Flush()
}

// printChecklist wraps details to fit a terminal. Elsewhere a check keeps to one line, for grep.
func printChecklist(results []doctor.Check) error {
	const narrowest = 30
	checkWidth := 0
	var faults []string
	for _, d := range results {
		checkWidth = max(checkWidth, len(d.Name))
		if d.IsFault() {
			faults = append(faults, d.Name)
		}
	}
	columns, _, _ := term.GetSize(int(os.Stdout.Fd()))
	out := bufio.NewWriter(os.Stdout)
	for _, d := range append([]doctor.Check{{Name: "check", Status: "status", Detail: "detail"}}, results...) {
		head := fmt.Sprintf("%-*s  %-*s  ", checkWidth, d.Name, len(doctor.Working), d.Status)
		lines := []string{termtext.Escape(d.Detail)}
		if d.Fix != "" {
			lines = append(lines, "to fix: "+termtext.Escape(d.Fix))
		}
		separator := "; "
		if room := columns - len(head); room >= narrowest {
			lines, separator = wrap(lines, room), "\n"+strings.Repeat(" ", len(head))
		}
		if d.IsFault() && wantsColor(os.Stdout) {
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
