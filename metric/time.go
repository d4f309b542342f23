package metric

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// Time is an instant, in microseconds since the Unix epoch.
type Time int64

// MaxTime is the last instant that Strobe stores, the end of the year 9999.
// The first is zero.
const MaxTime Time = 253402300800e6 - 1

// TimeOf converts t, dropping what is finer than a microsecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// UTC converts t to a time.Time.
func (t Time) UTC() time.Time { return time.UnixMicro(int64(t)).UTC() }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u, or the nearest Duration if that is out of range.
func (t Time) Sub(u Time) time.Duration {
	const limit = Time(math.MaxInt64 / time.Microsecond)
	return time.Duration(max(-limit, min(t-u, limit))) * time.Microsecond
}

// Truncate returns the last tick of the given interval that is not after t.
func (t Time) Truncate(interval time.Duration) Time {
	return t - t%Time(interval.Microseconds())
}

// Valid reports whether t lies in the range that Strobe stores.
func (t Time) Valid() bool { return t >= 0 && t <= MaxTime }

// AppendText appends t as RFC 3339 in UTC. The fraction has three digits, or
// six where it needs them, so that ticks line up and sort as text.
func (t Time) AppendText(dst []byte) ([]byte, error) {
	if t%1000 == 0 {
		return t.UTC().AppendFormat(dst, "2006-01-02T15:04:05.000Z"), nil
	}
	return t.UTC().AppendFormat(dst, "2006-01-02T15:04:05.000000Z"), nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// UnmarshalText parses RFC 3339.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil || !TimeOf(parsed).Valid() {
		return fmt.Errorf("%.60q is not an RFC 3339 time after 1970, such as 2026-01-31T14:05:00Z", text)
	}
	*t = TimeOf(parsed)
	return nil
}

func (t Time) String() string {
	text, _ := t.AppendText(nil)
	return string(text)
}

// CheckInterval reports why interval cannot be a sampling interval.
func CheckInterval(interval time.Duration) error {
	if interval < 10*time.Millisecond || interval > time.Hour || interval%time.Millisecond != 0 {
		return fmt.Errorf("must be a whole number of milliseconds from 10ms to 1h, not %s", interval)
	}
	return nil
}

// AssumedInterval returns a sampling interval, or five minutes for one that is unknown, as that of imported rows is.
func AssumedInterval(interval time.Duration) time.Duration { return cmp.Or(interval, 5*time.Minute) }

// Offset is how long after its tick a read began, in microseconds.
type Offset int64

// NoOffset marks an unknown Offset, as imported rows may have.
const NoOffset Offset = math.MinInt64

// Value returns o as a value of type Int, which is null for NoOffset.
func (o Offset) Value() Value {
	if o == NoOffset {
		return Value{}
	}
	return IntValue(int64(o))
}

// At returns the moment of a read that began at the given offset from tick t.
func (t Time) At(offset Offset) Time {
	if offset == NoOffset {
		return t
	}
	return t + Time(offset)
}
