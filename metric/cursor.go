package metric

import (
	"cmp"
	"iter"
	"strings"
)

// Cursor points at one row of a sequence of series, none of which is empty.
type Cursor struct {
	// Series is nil at the end, and after an error.
	Series *Series
	Row    int
	Err    error

	next func() (*Series, error, bool)
	// Close releases the source.
	Close func()
}

// NewCursor returns a Cursor at the source's first row.
func NewCursor(source iter.Seq2[*Series, error]) *Cursor {
	c := &Cursor{}
	c.next, c.Close = iter.Pull2(source)
	c.Series, c.Err, _ = c.next()
	return c
}

// Advance moves on by n rows, at most to the end of the current series.
func (c *Cursor) Advance(n int) {
	c.Row += n
	if c.Row == c.Series.Len() {
		c.Row = 0
		c.Series, c.Err, _ = c.next()
	}
}

// Compare orders the cursor's row against row i of s, by node, instance and time.
func (c *Cursor) Compare(s *Series, i int) int {
	if order := strings.Compare(c.Series.Node, s.Node); order != 0 {
		return order
	} else if order := strings.Compare(c.Series.Instance, s.Instance); order != 0 {
		return order
	}
	return cmp.Compare(c.Series.Times[c.Row], s.Times[i])
}
