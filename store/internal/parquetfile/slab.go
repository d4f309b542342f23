package parquetfile

// indexMemory holds the page indexes and dictionaries of the row group that is being read. They may take
// a hundred times the memory of the rows that a query wants, and would be most of a busy root's garbage.
type indexMemory struct {
	bytes     slab[byte]
	starts    slab[uint32]
	locations slab[location]
	bounds    slab[bounds]
}

// reset ends the life of all that has been taken.
func (m *indexMemory) reset() {
	m.bytes, m.starts, m.locations, m.bounds = m.bytes[:0], m.starts[:0], m.locations[:0], m.bounds[:0]
}

// slab hands out consecutive parts of an array. Its length is what has been taken.
type slab[T any] []T

// take returns n zero values. If they do not fit, the earlier parts stay where they are.
func (s *slab[T]) take(n int) []T {
	if n > cap(*s)-len(*s) {
		*s = make(slab[T], 0, cap(*s)*3/2+n)
	}
	from := len(*s)
	*s = (*s)[:from+n]
	part := (*s)[from : from+n : from+n]
	clear(part)
	return part
}
