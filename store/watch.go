package store

// Watcher gives up-to-date Readers of one store, for a program that keeps
// running. It is safe for concurrent use.
type Watcher struct{ dir string }

// Watch returns a Watcher of the store in dir, which need not exist yet.
func Watch(dir string) *Watcher { return &Watcher{dir: dir} }

// Reader returns the store as it is now.
func (w *Watcher) Reader() (*Reader, error) { return OpenReader(w.dir) }
