package parquetfile

import "sync"

const slabBytes = 256 << 10

// slabs holds buffers and no state.
var slabs = sync.Pool{New: func() any { return new([slabBytes]byte) }}

// arena holds a row group's pages until they are written. A growing buffer for
// each column would leave the collector several times their size.
type arena struct {
	slabs []*[slabBytes]byte
	free  []byte
}

// keep returns a copy of data that is good until release.
func (a *arena) keep(data []byte) []byte {
	if len(data) > len(a.free) && len(data) <= slabBytes {
		slab := slabs.Get().(*[slabBytes]byte)
		a.slabs, a.free = append(a.slabs, slab), slab[:]
	}
	kept := append(a.free[:0], data...)
	a.free = a.free[min(len(a.free), len(data)):]
	return kept
}

func (a *arena) release() {
	for _, slab := range a.slabs {
		slabs.Put(slab)
	}
	*a = arena{}
}
