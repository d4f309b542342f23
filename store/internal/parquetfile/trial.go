package parquetfile

import (
	"bytes"
	"slices"

	"strobe/metric"
)

// trialEvery is how many pages use an encoding before all encodings are tried again.
const trialEvery = 64

// numberPage is a page of numbers, before and after compression.
type numberPage struct {
	// given is the page as its column has encoded it.
	given []byte
	pageKind
	// The method differs from the given one if that has lost a trial.
	method     method
	plainSize  int
	compressed []byte
}

// pageKind is what decides, beside its bytes, what becomes of a page.
type pageKind struct {
	givenMethod    method
	isFloat, trial bool
}

// recentPages are the latest pages that differ, the last used first. Most of a roll-up's pages equal one just before
// them, and are compressed once: a set's counters are all read at the same times, and a gauge that stands still has
// one mean, minimum and maximum.
type recentPages [8]*numberPage

// forget keeps only the memory.
func (r *recentPages) forget() {
	for _, page := range r {
		if page != nil {
			page.given = page.given[:0]
		}
	}
}

// find returns the page with the given bytes, or else makes the oldest that one, yet to be compressed.
// It then takes the memory of the bytes, and leaves other memory in their place.
func (r *recentPages) find(given *[]byte, kind pageKind) (page *numberPage, found bool) {
	at := slices.IndexFunc(r[:], func(p *numberPage) bool { return p != nil && p.pageKind == kind && bytes.Equal(p.given, *given) })
	found = at >= 0
	if !found {
		at = len(r) - 1
		if r[at] == nil {
			r[at] = &numberPage{}
		}
		r[at].given, r[at].pageKind, *given = *given, kind, r[at].given
	}
	page = r[at]
	copy(r[1:], r[:at])
	r[0] = page
	return page, found
}

// compressNumbers ends the page, whose levels s.plain holds. What it returns is good until the next call.
func (c *chunk) compressNumbers(s *scratch, b *block) *numberPage {
	count, levels := c.numbers.count, len(s.plain)
	s.plain = c.numbers.finish(s.plain)
	kind := pageKind{c.numbers.method, c.typ == metric.Float, c.untilTrial == 0 && b.triesMethods}
	page, found := s.recent.find(&s.plain, kind)
	if !found {
		page.method, page.plainSize, page.compressed = kind.givenMethod, len(page.given), compress(page.compressed, page.given, b.codec)
		if kind.trial {
			c.tryOthers(s, b, page, levels, count)
		}
	}
	if c.untilTrial == 0 {
		c.untilTrial = trialEvery
	}
	c.untilTrial--
	c.numbers.method = page.method
	return page
}

// tryOthers encodes a page again by each other method, and keeps the one that costs least.
func (c *chunk) tryOthers(s *scratch, b *block, page *numberPage, levels, count int) {
	starts, decoded := b.starts, false
	if count < b.rows {
		starts = nil // nulls have shifted them
	}
	// Among the jumps between short series, there is no noise for fewestBits to suit. A counter has no values that recur.
	shortSeries := 16*len(b.starts) > b.rows
	for _, m := range methodsFor(c.typ) {
		if len(page.compressed) <= max(smallPage, count/4) {
			return // no other method could save much
		}
		if m == page.givenMethod || m == fewestBits && shortSeries || m == plain && c.isCounter && c.typ != metric.Float {
			continue
		}
		if s.trial == nil {
			s.trial = newNumbers()
		}
		if !decoded {
			s.values = slices.Grow(s.values[:0], count)[:count]
			decoded = decodeNumbers(s.values, page.given[levels:], page.givenMethod.encoding()) == nil
			if !decoded {
				panic("parquetfile: a page that was just encoded does not decode")
			}
		}
		s.plain = s.trial.encode(append(s.plain[:0], page.given[:levels]...), m, s.values, starts)
		s.compressed = compress(s.compressed, s.plain, b.codec)
		if cost(len(s.compressed), len(s.plain)) < cost(len(page.compressed), page.plainSize) {
			page.compressed, s.compressed = s.compressed, page.compressed
			page.method, page.plainSize = m, len(s.plain)
		}
	}
}

// cost weighs a page's size before compression too, which all who write or read it have to go through.
// By size alone, a column that stands still would be PLAIN, to save a few bytes for each series.
func cost(compressed, plain int) int { return compressed + plain/128 }
