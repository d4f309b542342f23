package store

import "time"

// stint is how long compaction works before it rests as long.
const stint = 20 * time.Millisecond

// breather holds a rewrite to half of a core, so that it does not delay the rows
// that arrive meanwhile. It lets go when segments begin to queue for compaction.
type breather struct {
	*upkeep
	since time.Time
}

func (b *breather) breathe() {
	if b.thorough || time.Since(b.since) < stint {
		return
	}
	if b.progress.of(archiveOutput) < max(b.marks.Rolled, b.marks.Target)+fanIn/2 {
		b.rest(stint)
	}
	b.since = time.Now()
}
