package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
)

const unknown = "–"

// scale returns the multiple of a unit that suits a magnitude.
func scale(magnitude float64, unit string) (divisor float64, symbol string) {
	symbol, prefixed := map[string]string{"bytes": "B", "bytes_per_second": "B/s", "watts": "W", "watt_hours": "Wh"}[unit]
	if !prefixed {
		return 1, strings.NewReplacer("cpus", "CPUs", "percent", "%", "_per_second", "/s", "per_second", "/s", "_", " ").Replace(unit)
	}
	base, prefixes := 1000.0, []string{"", "k", "M", "G", "T", "P"}
	if unit == "bytes" {
		base, prefixes = 1024, []string{"", "Ki", "Mi", "Gi", "Ti", "Pi"}
	}
	for divisor = 1; math.Abs(magnitude)/divisor >= 999.5 && len(prefixes) > 1; divisor *= base {
		prefixes = prefixes[1:]
	}
	return divisor, prefixes[0] + symbol
}

func number(value float64) string {
	if size := math.Abs(value); size >= 100 && size < 1e7 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func amount(value float64, unit string) string {
	divisor, symbol := scale(value, unit)
	if symbol == "%" || symbol == "" {
		return number(value) + symbol
	}
	return number(value/divisor) + " " + symbol
}

// percent rounds down, as `strobe score` does, so that a figure never contradicts its score.
func percent(pct float64) string {
	switch {
	case pct > 0 && pct < 0.1:
		return "<0.1%"
	case pct < 10:
		return number(math.Floor(pct*10)/10) + "%"
	default:
		return number(math.Floor(pct)) + "%"
	}
}

func energy(joules float64) string { return amount(joules/3600, "watt_hours") }

func ifKnown(value *float64, format func(float64) string) string {
	if value == nil {
		return unknown
	}
	return format(*value)
}

func length(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	two := func(large int64, largeName string, small int64, smallName string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d %s %d %s", large, largeName, small, smallName), " 0 "+smallName)
	}
	switch whole := int64(math.Round(seconds)); {
	case seconds > 0 && seconds < 0.9995:
		return number(seconds*1000) + " ms"
	case whole < minute:
		return number(seconds) + " s"
	case whole < hour:
		return two(whole/minute, "min", whole%minute, "s")
	case whole < 2*day:
		return two(whole/hour, "h", whole%hour/minute, "min")
	default:
		return two(whole/day, "d", whole%day/hour, "h")
	}
}

func moment(t metric.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

func between(from, to metric.Time) string {
	return from.UTC().Format(time.DateTime) + " to " + strings.TrimPrefix(moment(to), from.UTC().Format(time.DateOnly+" "))
}

// words turns a name such as "gpu_memory" into a title.
func words(name string) string {
	if title, ok := map[string]string{
		"network_rx": "Fabric, received", "network_tx": "Fabric, sent", "lustre_read": "Lustre reads", "lustre_write": "Lustre writes",
	}[name]; ok || name == "" {
		return title
	}
	parts := strings.Split(name, "_")
	for i, part := range parts {
		if part == "cpu" || part == "gpu" || part == "mpi" || part == "io" {
			parts[i] = strings.Replace(strings.ToUpper(part), "IO", "I/O", 1)
		}
	}
	text := strings.Join(parts, " ")
	return strings.ToUpper(text[:1]) + text[1:]
}

func titled(title, instance string) string { return strings.TrimSuffix(title+" · "+instance, " · ") }

func nodeList(nodes []string) string {
	const most = 6
	if len(nodes) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:most], ", "), len(nodes)-most)
	}
	return strings.Join(nodes, ", ")
}

func text(value *string) string {
	if value == nil {
		return ""
	}
	return *value
}
