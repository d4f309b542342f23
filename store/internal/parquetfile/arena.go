package parquetfile

import (
	"slices"
	"sync"
)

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
	if len(data) > slabBytes {
		return slices.Clone(data)
	}
	if len(data) > len(a.free) {
		slab := slabs.Get().(*[slabBytes]byte)
		a.slabs, a.free = append(a.slabs, slab), slab[:]
	}
	kept := a.free[:copy(a.free, data)]
	a.free = a.free[len(data):]
	return slices.Clip(kept)
}

func (a *arena) release() {
	for _, slab := range a.slabs {
		slabs.Put(slab)
	}
	*a = arena{}
}
