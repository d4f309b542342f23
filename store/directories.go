package store

import (
	"errors"

	"strobe/store/internal/journal"
)

// leastBetweenDirectories is the most of the journal that a command has to parse beside a small root: a millisecond's work.
const leastBetweenDirectories = 1 << 20

// saveDirectories keeps the directory of the segment that is being written recent, until the journal ends. It waits
// for the segment to grow by twice the directory's size, which bounds the cost for any number of nodes.
func (w *Writer) saveDirectories() {
	var saved journalEnd
	var content []byte
	for end := w.progress.current(); !end.final; end = w.progress.current() {
		if end.segment != saved.segment {
			saved, content = journalEnd{segment: end.segment}, content[:0]
		}
		if end.size-saved.size >= max(leastBetweenDirectories, 2*int64(len(content))) {
			var err error
			content, err = w.saveDirectory(end.segment, content)
			// The archive may have overtaken the saving, and will not look again if the store is closing.
			if w.progress.of(archiveOutput) >= end.segment {
				err = w.dropArchived()
			}
			if err != nil {
				w.log.Debug("cannot save the journal's directory, so commands beside the root are slower", "error", err)
			}
			saved = end
		}
		<-end.moved
	}
}

// saveDirectory returns the content, which is made in spare.
func (w *Writer) saveDirectory(number uint64, spare []byte) ([]byte, error) {
	content, err := w.watcher.directory(number, spare)
	if err != nil {
		return spare, err
	}
	file, err := w.dir.Create(journal.DirectoryName(number))
	if err != nil {
		return content, err
	}
	_, err = file.WriteAt(content, 0)
	return content, errors.Join(err, file.Close())
}

// dropArchived frees what served queries of the segments that are now in Parquet.
func (w *Writer) dropArchived() error {
	archived := w.progress.of(archiveOutput)
	w.watcher.drop(archived)
	return journal.RemoveDirectories(w.dir, archived)
}
