package sacct

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"strobe/internal/textfile"
)

// layout is a choice of columns, and the way that they are parted.
type layout struct {
	names     []string
	forms     []form
	at        map[string]int
	delimiter string
	// quoted is set for a file that a spreadsheet has saved. sacct itself never quotes.
	quoted bool
}

// form is what a column may hold. sacct escapes nothing, so this is the only way
// to tell a delimiter in a user's text from one between fields.
type form struct {
	// free text is the user's own, and may hold delimiters and line ends.
	free bool
	fits func(string) bool
}

var (
	idPattern    = regexp.MustCompile(`^(\d+(_\d+|_\[.*|\+\d+)?|s[0-9A-Z]{13})(\.[\w+]+)?$`)
	statePattern = regexp.MustCompile(`(?i)^(BOOT_FAIL|CANCELLED|COMPLET|CONFIGURING|DEADLINE|EXPEDITING|FAILED|LAUNCH_FAILED|NODE_FAIL|OUT_OF_ME|PENDING|POWER_UP|PREEMPTED|RECONFIG|REQUEUE|RESIZING|RESV_DEL|REVOKED|RUNNING|SIGNALING|SPECIAL_EXIT|STAGE_OUT|STOPPED|SUSPENDED|TIMEOUT|UPDATE_DB)`)
	// clockPattern also fits what is too long for a time.Duration, as the CPU time of a wide job is.
	clockPattern    = regexp.MustCompile(`^(\d+-)?\d+(:\d+){1,2}([.,]\d+)?$`)
	exitCodePattern = regexp.MustCompile(`^\d+:\d+$`)
)

func formOf(name string) form {
	switch name {
	case "jobname", "comment", "admincomment", "systemcomment", "submitline", "workdir", "constraints", "extra",
		"stdin", "stdout", "stderr", "container", "wckey", "licenses":
		return form{free: true}
	case "jobid", "jobidraw":
		return form{fits: idPattern.MatchString}
	case "state":
		return form{fits: statePattern.MatchString}
	case "exitcode", "derivedexitcode":
		return form{fits: exitCodePattern.MatchString}
	case "submit", "eligible", "start", "end":
		return form{fits: func(field string) bool {
			_, err := textfile.ParseTime(field, time.UTC)
			return err == nil || isUnknown(field)
		}}
	case "elapsed", "suspended", "timelimit", "cputime", "totalcpu":
		return form{fits: func(field string) bool { return clockPattern.MatchString(field) || isUnknown(field) }}
	case "elapsedraw", "timelimitraw", "uid", "gid", "restarts", "ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes", "ntasks":
		return form{fits: func(field string) bool { _, known := amount(field, 1); return known || isUnknown(field) }}
	case "alloctres", "reqtres":
		return form{fits: func(field string) bool { return strings.Contains(field, "=") }}
	case "": // the field that --parsable adds
		return form{fits: func(string) bool { return false }}
	}
	return form{}
}

func (f form) allows(field string) bool {
	field = strings.TrimSpace(field)
	return f.fits == nil || field == "" || f.fits(field)
}

// columnName drops the width in "JobName%30", and what editors add.
func columnName(field string) string {
	name, _, _ := strings.Cut(strings.ToLower(textfile.ColumnName(field)), "%")
	return strings.NewReplacer(" ", "", "_", "").Replace(name)
}

func newLayout(columns []string, delimiter string) *layout {
	l := &layout{delimiter: delimiter, at: map[string]int{}}
	for i, column := range columns {
		name := columnName(column)
		l.names, l.forms, l.at[name] = append(l.names, name), append(l.forms, formOf(name)), i
	}
	return l
}

// asHeader returns the layout that a line declares, or nil.
func asHeader(line, delimiter string) *layout {
	if !strings.Contains(strings.ToLower(line), "job") {
		return nil
	}
	delimiters := []string{"|", "\t", ";", ","}
	if delimiter != "" {
		delimiters = []string{delimiter}
	}
	for _, d := range delimiters {
		fields := strings.Split(line, d)
		isID := func(field string) bool { return strings.HasPrefix(columnName(field), "jobid") }
		if len(fields) < 2 || !slices.ContainsFunc(fields, isID) || slices.ContainsFunc(fields, idPattern.MatchString) {
			continue
		}
		if l := newLayout(fields, d); l.has("jobid", "jobidraw") {
			l.quoted = len(d) == 1 && (strings.Contains(line, `"`) || delimiter == "" && d != "|")
			return l
		}
	}
	return nil
}

func (l *layout) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, ok := l.at[name]; return ok })
}

func (l *layout) timed() bool {
	elapsed := l.has("elapsed", "elapsedraw")
	return l.has("start") && (elapsed || l.has("end")) || l.has("end") && elapsed
}

func (l *layout) check(o *Options) error {
	const mostColumns = 512
	switch {
	case len(l.names) > mostColumns:
		return fmt.Errorf("%d columns are more than sacct has", len(l.names))
	case !l.has("jobid", "jobidraw"):
		return errors.New("the columns must include JobID or JobIDRaw")
	case !l.timed() && (o.Known == nil || !l.has("user", "account", "partition", "jobname", "exitcode")):
		return errors.New("the columns do not say when jobs ran; they must include two of Start, End and Elapsed")
	}
	return nil
}

// begins reports whether a line could be the start of a row, by its fields before any free text.
func (l *layout) begins(line string) bool {
	fields := strings.Split(line, l.delimiter)
	if l.forms[0].fits == nil && len(fields) < len(l.forms)/2 {
		return false
	}
	for i := 0; i < min(len(fields), len(l.forms)) && !l.forms[i].free; i++ {
		if !l.forms[i].allows(fields[i]) {
			return len(fields) >= len(l.forms)
		}
	}
	return len(fields) > 1
}

// align gives each column its field. Where there are too many, free text takes
// the rest: as early in the row as it can, or as late. It returns nil if nothing fits.
func (l *layout) align(pieces []string, early bool) []string {
	const mostExtra = 1024
	extra := len(pieces) - len(l.forms)
	if extra < 0 || extra > mostExtra {
		return nil
	}
	fields, dead := make([]string, len(l.forms)), map[[2]int]bool{}
	var fit func(column, used int) bool
	fit = func(column, used int) bool {
		if column == len(l.forms) {
			return used == extra
		}
		f, first := l.forms[column], column+used
		if !f.free {
			fields[column] = pieces[first]
			return f.allows(pieces[first]) && fit(column+1, used)
		}
		for n := 0; n <= extra-used && !dead[[2]int{column, used}]; n++ {
			taken := n
			if early {
				taken = extra - used - n
			}
			if fit(column+1, used+taken) {
				fields[column] = strings.Join(pieces[first:first+taken+1], l.delimiter)
				return true
			}
		}
		dead[[2]int{column, used}] = true
		return false
	}
	if !fit(0, 0) {
		return nil
	}
	return fields
}

// misfit says why align found nothing.
func (l *layout) misfit(pieces []string) error {
	if len(pieces) == len(l.forms) {
		for i, f := range l.forms {
			if !f.allows(pieces[i]) {
				return fmt.Errorf("%.60q cannot be a value of field %d, %s", pieces[i], i+1, l.names[i])
			}
		}
	}
	if len(pieces) < len(l.forms) {
		return fmt.Errorf("there are %d columns, and this row has %d fields; is the file cut short?", len(l.forms), len(pieces))
	}
	return fmt.Errorf("there are %d columns, and this row has %d fields", len(l.forms), len(pieces))
}
