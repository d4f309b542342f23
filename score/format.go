package score

import (
	"fmt"
	"math"
	"strings"

	"strobe/internal/units"
)

// formatPercent rounds down, so that a figure never seems to contradict its
// score, and coverage shows 100% only when it is whole.
func formatPercent(pct float64) string {
	switch {
	case pct == 0:
		return "0%"
	case pct < 0.1:
		return "<0.1%"
	case pct < 10:
		return fmt.Sprintf("%.1f%%", math.Floor(pct*10)/10)
	case pct < 1e4:
		return fmt.Sprintf("%.0f%%", math.Floor(pct))
	default:
		return ">9999%"
	}
}

func formatShare(fraction float64) string { return formatPercent(100*fraction + 1e-7) }

// count gives "1 node" or "2 nodes".
func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// joinWords gives "a, b and c".
func joinWords(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

func formatAmount(value float64, unit string) string {
	switch unit {
	case unitBytes:
		return units.Binary(value, "B")
	case unitBytesPerSecond:
		return units.Decimal(value, "B/s")
	case unitWatts:
		return units.Decimal(value, "W")
	case unitPercent:
		return formatPercent(value)
	}
	switch {
	case value == 1:
		return "1 CPU"
	case value >= 100 && value < 1e6:
		return fmt.Sprintf("%.0f CPUs", value)
	default:
		return fmt.Sprintf("%.3g CPUs", value)
	}
}

// formatNumber gives three digits, or a whole number of up to nine.
func formatNumber(x float64) string {
	if size := math.Abs(x); size >= 100 && size < 1e9 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}

func formatBytes(bytes float64) string { return units.Decimal(bytes, "B") }

func formatEnergy(joules float64) string {
	return fmt.Sprintf("%s (%s)", units.Decimal(joules, "J"), units.Decimal(joules/secondsPerHour, "Wh"))
}

func formatNodes(nodes []string) string {
	const mostListed = 3
	switch n := len(nodes); {
	case n == 0:
		return "no nodes"
	case n == 1:
		return "1 node (" + nodes[0] + ")"
	case n <= mostListed:
		return fmt.Sprintf("%d nodes (%s)", n, strings.Join(nodes, ", "))
	default:
		return fmt.Sprintf("%d nodes (%s … %s)", n, nodes[0], nodes[n-1])
	}
}

func formatSeconds(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch whole := int64(math.Round(seconds)); {
	case seconds > 0 && seconds < 0.9995:
		return fmt.Sprintf("%.3g ms", seconds*1000)
	case whole < minute:
		return fmt.Sprintf("%.3g s", seconds)
	case whole < hour:
		return fmt.Sprintf("%d min %d s", whole/minute, whole%minute)
	case whole < day:
		return fmt.Sprintf("%d h %d min", whole/hour, whole%hour/minute)
	default:
		return fmt.Sprintf("%d d %d h", whole/day, whole%day/hour)
	}
}
