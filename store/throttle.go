package store

import "time"

// workSlice is how long compaction works before it rests as long.
const workSlice = 20 * time.Millisecond

// throttle limits a merge to half of a core, so that it does not delay the rows that arrive meanwhile. It stops
// limiting when segments begin to queue for compaction.
type throttle struct {
	*compactor
	since time.Time
}

func (b *throttle) wait() {
	if b.thorough || time.Since(b.since) < workSlice {
		return
	}
	if b.progress.of(archiveOutput) < max(b.watermarks.Rolled, b.watermarks.Target)+fanIn/2 {
		b.sleep(workSlice)
	}
	b.since = time.Now()
}
