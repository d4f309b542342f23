package kernel

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"strobe/metric"
	"strobe/samplers/internal/source"
)

const fixPressure = "add psi=1 to the kernel's command line"

// pressureKeys are the fields of a line, in the order of their columns.
var pressureKeys = [...]string{"total", "avg10", "avg60", "avg300"}

func pressure() source.Definition {
	return source.Definition{
		Name:        "pressure",
		Help:        "Time that tasks lost waiting for a resource, from /proc/pressure.",
		Instance:    "the resource: `cpu`, `memory`, `io`, and on some kernels `irq`",
		MinInterval: 5 * time.Second,
		NeverBlocks: true,
		Metrics: []metric.Metric{
			source.Counter("some", "us", "Time in which at least one task was stalled (not for `irq`)"),
			source.FloatGauge("some_avg10", "pct", "The share of such time, averaged over 10 seconds"),
			source.FloatGauge("some_avg60", "pct", "The same over 1 minute"),
			source.FloatGauge("some_avg300", "pct", "The same over 5 minutes"),
			source.Counter("full", "us", "Time in which all tasks that had work were stalled (not for `cpu`)"),
			source.FloatGauge("full_avg10", "pct", "The share of such time, averaged over 10 seconds"),
			source.FloatGauge("full_avg60", "pct", "The same over 1 minute"),
			source.FloatGauge("full_avg300", "pct", "The same over 5 minutes"),
		},
		New: openPressure,
	}
}

func openPressure(env source.Env) (source.Sampler, error) {
	s := &instanceFiles{schema: env.Schema, parse: parsePressure}
	var fault error
	for _, name := range []string{"cpu", "memory", "io", "irq"} {
		if !env.Filter.Keeps(name) {
			continue
		}
		file := source.NewQuickFile(env.Path("proc/pressure", name))
		switch _, err := file.Read(); {
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, unix.EOPNOTSUPP):
			// Some kernels show the files even while they do no such accounting.
			fault = cmp.Or(fault, source.Blocked(err, fixPressure))
		case errors.Is(err, fs.ErrPermission):
			fault = cmp.Or(fault, source.Classify(err))
		default:
			s.add(name, file)
		}
	}
	if len(s.instances) == 0 {
		return nil, cmp.Or(fault, source.Absent("nothing to read in %s; it needs Linux 4.20, and on some distributions psi=1 at boot",
			env.Path("proc/pressure")))
	}
	return s, nil
}

func parsePressure(data []byte, row *metric.Row) bool {
	ok := len(data) > 0
	for line := range bytes.Lines(data) {
		switch kind, fields := source.NextField(line); string(kind) {
		case "some":
			ok = setPressure(row, 0, fields) && ok
		case "full":
			// For a whole node's CPUs this is undefined, and printed as 0.
			if row.Instance != "cpu" {
				ok = setPressure(row, len(pressureKeys), fields) && ok
			}
		default:
			ok = false
		}
	}
	return ok
}

func setPressure(row *metric.Row, firstColumn int, fields []byte) bool {
	for field := range bytes.FieldsSeq(fields) {
		key, text, _ := bytes.Cut(field, []byte("="))
		switch i := slices.Index(pressureKeys[:], string(key)); {
		case i == 0:
			source.SetScaled(row, firstColumn, text, 1)
		case i > 0:
			if share, ok := source.ParseFloat(text); ok {
				row.Set(firstColumn+i, metric.FloatValue(share))
			}
		}
	}
	return !slices.Contains(row.Known[firstColumn:][:len(pressureKeys)], false)
}
