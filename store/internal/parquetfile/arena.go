package parquetfile

import (
	"slices"
	"sync"
)

const slabBytes = 256 << 10

// slabs holds buffers and no state.
var slabs = sync.Pool{New: func() any { return new([slabBytes]byte) }}

// arena holds the pieces of pages that are being filled, or a row group's pages until they are written.
// A growing buffer for each column would leave the collector several times their size.
type arena struct {
	slabs []*[slabBytes]byte
	free  []byte
}

// keep returns a copy of data that is good until release.
func (a *arena) keep(data []byte) []byte {
	if len(data) > slabBytes {
		return slices.Clone(data)
	}
	return a.take(append(a.room(len(data)), data...))
}

// room returns an empty slice to which so many bytes can be appended, at most slabBytes.
func (a *arena) room(size int) []byte {
	if size > len(a.free) {
		slab := slabs.Get().(*[slabBytes]byte)
		a.slabs, a.free = append(a.slabs, slab), slab[:]
	}
	return a.free[:0]
}

// take keeps what has been appended to the last room.
func (a *arena) take(data []byte) []byte {
	a.free = a.free[len(data):]
	return slices.Clip(data)
}

func (a *arena) release() {
	for _, slab := range a.slabs {
		slabs.Put(slab)
	}
	*a = arena{}
}
