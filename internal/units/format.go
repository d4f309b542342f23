package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The browser has the same formatters, in view/pages/static/amounts.js. Both are
// tested against view/pages/testdata/formats.json.

// The units of scores and plots, as JSON names them.
const (
	CPUs           = "cpus"
	Bytes          = "bytes"
	BytesPerSecond = "bytes_per_second"
	Watts          = "watts"
	Percent        = "percent"
	Joules         = "joules"
)

const (
	wattHours = "watt_hours"
	// bytesMoved takes SI prefixes, so that a total agrees with the rate beside it.
	bytesMoved = "bytes_moved"
)

var (
	siPrefixes     = []string{"", "k", "M", "G", "T", "P", "E"}
	binaryPrefixes = []string{"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}

	prefixedSymbols = map[string]string{Bytes: "B", bytesMoved: "B", BytesPerSecond: "B/s", Watts: "W", Joules: "J", wattHours: "Wh", "hz": "Hz"}
	plainSymbols    = map[string]string{CPUs: "CPUs", Percent: "%", "celsius": "°C", "seconds": "s", "seconds_per_second": "s/s", "per_second": "/s"}
)

// FormatNumber gives three significant digits, or all those before the point:
// "0.0000637", "12.5", "1024". Only below 1e-6 and from 1e15 up does it use an exponent.
func FormatNumber(x float64) string {
	size := math.Abs(x)
	switch {
	case size == 0:
		return "0"
	case size < 1e-6 || size >= 1e15:
		return strings.Replace(strconv.FormatFloat(x, 'g', 3, 64), "e-0", "e-", 1)
	}
	shift := math.Pow(10, max(0, 2-math.Floor(math.Log10(size))))
	return strconv.FormatFloat(math.Round(x*shift)/shift, 'f', -1, 64)
}

// Scale returns the multiple of a unit that suits a magnitude, such as 1024 and
// "KiB". A unit that it does not know is spelled out: "ops_per_second" is "ops/s".
func Scale(magnitude float64, unit string) (divisor float64, symbol string) {
	symbol, takesPrefix := prefixedSymbols[unit]
	if !takesPrefix {
		symbol = plainSymbols[unit]
		if symbol == "" {
			symbol = strings.NewReplacer("_per_second", "/s", "_", " ").Replace(unit)
		}
		if math.Abs(magnitude) < 1e6 {
			return 1, symbol
		}
		symbol = " " + symbol
	}
	base, prefixes := 1000.0, siPrefixes
	if unit == Bytes {
		base, prefixes = 1024, binaryPrefixes
	}
	divisor = 1
	for math.Round(math.Abs(magnitude)/divisor) >= base && len(prefixes) > 1 {
		divisor *= base
		prefixes = prefixes[1:]
	}
	return divisor, strings.TrimSpace(prefixes[0] + symbol)
}

// FormatAmount gives a value with its unit: "23.5 GiB", "12.5 GB/s", "1 CPU".
func FormatAmount(value float64, unit string) string {
	divisor, symbol := Scale(value, unit)
	number := FormatNumber(value / divisor)
	switch {
	case symbol == "%" || symbol == "":
		return number + symbol
	case symbol == "CPUs" && number == "1":
		return "1 CPU"
	}
	return number + " " + symbol
}

// FormatTraffic gives a number of bytes that were read, written or sent: "2.88 TB".
func FormatTraffic(bytes float64) string { return FormatAmount(bytes, bytesMoved) }

// FormatEnergy gives joules in watt-hours.
func FormatEnergy(joules float64) string { return FormatAmount(joules/3600, wattHours) }

// FormatHours gives a number of node-hours, core-hours or the like, with no unit.
func FormatHours(hours float64) string {
	if hours > 0 && hours < 0.01 {
		return "<0.01"
	}
	return FormatNumber(hours)
}

// FormatPercent gives a share of a whole. It rounds down, so that a figure never
// seems to contradict its score, and coverage shows 100% only when it is whole.
func FormatPercent(pct float64) string {
	switch {
	case pct > 0 && pct < 0.1:
		return "<0.1%"
	case pct < 10:
		return FormatNumber(math.Floor(pct*10)/10) + "%"
	case pct >= 1e4:
		return ">9999%"
	}
	return FormatNumber(math.Floor(pct)) + "%"
}

// FormatShare is FormatPercent for a fraction of 1.
func FormatShare(fraction float64) string {
	// In floating point 100 × 0.29 is just under 29, and would be rounded down to 28.
	return FormatPercent(100 * fraction * (1 + 1e-9))
}

// FormatSeconds gives a length of time in its two largest units: "20.4 ms", "1 min 40 s",
// "30 h", "2 d 2 h". Days begin at 48 hours, since time limits are mostly given in hours.
func FormatSeconds(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	whole := int64(math.Round(seconds))
	switch {
	case seconds < 0:
		return "-" + FormatSeconds(-seconds)
	case seconds > 0 && seconds < 0.9995:
		return FormatNumber(seconds*1000) + " ms"
	case whole < minute:
		return FormatNumber(seconds) + " s"
	case whole < hour:
		return twoUnits(whole/minute, "min", whole%minute, "s")
	case whole < 2*day:
		return twoUnits(whole/hour, "h", whole%hour/minute, "min")
	}
	return twoUnits(whole/day, "d", whole%day/hour, "h")
}

// FormatDuration is FormatSeconds for a time.Duration.
func FormatDuration(d time.Duration) string { return FormatSeconds(d.Seconds()) }

func twoUnits(large int64, largeName string, small int64, smallName string) string {
	if small == 0 {
		return fmt.Sprintf("%d %s", large, largeName)
	}
	return fmt.Sprintf("%d %s %d %s", large, largeName, small, smallName)
}
