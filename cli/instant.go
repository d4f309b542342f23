package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"strobe/metric"
)

// instant is a time on the command line.
type instant struct {
	metric.Time
	given bool
}

func (i *instant) UnmarshalText(text []byte) error {
	word := strings.Replace(string(text), " ", "T", 1)
	seconds, epochErr := strconv.ParseFloat(word, 64)
	ago, agoErr := time.ParseDuration(word)
	if days, err := strconv.ParseInt(strings.TrimSuffix(word, "d"), 10, 16); err == nil && strings.HasSuffix(word, "d") {
		ago, agoErr = time.Duration(days)*24*time.Hour, nil
	}
	day, dayErr := time.Parse(time.DateOnly, word)
	_, compactErr := time.Parse("20060102", word)
	switch {
	case compactErr == nil:
		return fmt.Errorf("%q could be a date or Unix seconds; write %s-%s-%s or %s.0", text, word[:4], word[4:6], word[6:], word)
	case word == "now" || agoErr == nil && ago < 0:
		i.Time = metric.TimeOf(time.Now()).Add(ago)
	case epochErr == nil && seconds >= 0 && seconds < float64(metric.MaxTime)/1e6:
		i.Time = metric.Time(seconds*1e6 + 0.5)
	case dayErr == nil:
		i.Time = metric.TimeOf(day)
	case i.Time.UnmarshalText([]byte(word)) != nil:
		return fmt.Errorf("%q is not a time such as 2026-01-31T14:05:00Z, 2026-01-31 (midnight UTC), 1769868300 or -10m", text)
	}
	i.given = true
	return nil
}
