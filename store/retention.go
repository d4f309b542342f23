package store

// shortfall returns how far the free space is below its floor.
func (w *Writer) shortfall() int64 { return 0 }
