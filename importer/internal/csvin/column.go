package csvin

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"strobe/metric"
)

// column is what all files so far have shown of one metric. It holds numbers or
// text, never both: one bad cell must not turn a column of numbers into text.
type column struct {
	metric.Metric
	certainty Certainty
	hasValue  bool
	// firstText made it a column of text.
	firstText sighting
	// nullWord is one such as "none" that was taken for null.
	nullWord string
	// inexact is an integer that a float would not hold.
	inexact string
}

// parse returns a field's value, of the column's type, which it may widen.
func (c *column) parse(field string, line int, n *numbers) (metric.Value, error) {
	switch {
	case field == "":
		return metric.Value{}, nil
	case c.Type == metric.Text:
		if c.certainty == Unknown {
			// Whether it is a number does not depend on the file's mark.
			if _, err := new(numbers).parse(field, line); err == nil {
				return metric.Value{}, c.mixed(fmt.Errorf("%.60q is a number, but %.60q in line %d is not", field, c.firstText.field, c.firstText.line))
			}
		}
		return parseText(field)
	case isNull(field):
		c.nullWord = field
		return metric.Value{}, nil
	}
	value, err := n.parse(field, line)
	switch {
	case err == nil:
		return c.fit(value)
	case c.certainty != Unknown || !errors.Is(err, errNotNumber):
		return value, err
	case c.hasValue:
		return value, c.mixed(err)
	case c.nullWord != "":
		return value, c.mixed(fmt.Errorf("%.60q is text, and %q earlier was read as an unknown number", field, c.nullWord))
	}
	c.Type, c.firstText = metric.Text, sighting{field, line}
	return parseText(field)
}

func (c *column) mixed(cause error) error {
	return fmt.Errorf("%w; correct the cell, or read the column as text with --text=%s", cause, c.Name)
}

func parseText(field string) (metric.Value, error) {
	field = plainText(field)
	if len(field) > metric.MaxTextBytes {
		return metric.Value{}, fmt.Errorf("a text may have at most %d bytes", metric.MaxTextBytes)
	}
	return metric.TextValue(field), nil
}

// fit widens the column to hold a number, and converts that to its type.
func (c *column) fit(value metric.Value) (metric.Value, error) {
	x, _ := value.Float()
	if x < 0 && c.certainty == Declared && c.Type == metric.Uint {
		return value, fmt.Errorf("%s is negative", value)
	}
	if math.Abs(x) >= 1<<53 && value.Type() != metric.Float && c.inexact == "" {
		if text := value.String(); text != metric.FloatValue(x).String() && text != strconv.FormatFloat(x, 'f', 0, 64) {
			c.inexact = text
		}
	}
	if n, ok := value.Uint(); ok && c.Type == metric.Int && n <= math.MaxInt64 {
		value = metric.IntValue(int64(n))
	}
	if c.certainty != Unknown || c.hasValue {
		c.Type = c.Type.Widen(value.Type())
	} else {
		c.Type = value.Type()
	}
	c.hasValue = true
	if c.Type == metric.Float && c.inexact != "" {
		return value, fmt.Errorf("the values need floating point, which would round %s", c.inexact)
	}
	return value.As(c.Type), nil
}
